//! The tree of versions, drawn as a log of commits is: an entry a line, oldest first, with lanes
//! beside them that join each to its parent.

use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
pub struct TreeNode {
    /// Where its own mark stands.
    lane: usize,
    /// The lane by which its parent reaches it.
    from: Option<usize>,
    /// Lanes that go on past it, for other entries.
    passing: Vec<usize>,
    has_children: bool,
}

/// Takes each entry's parent, which comes before it. The entries of `trunk` take the first lane
/// wherever it is free.
pub fn lay_out(parents: &[Option<usize>], trunk: &[usize]) -> Vec<TreeNode> {
    let last_child = |of| parents.iter().rposition(|&parent| parent == Some(of));
    // The entry whose children each lane leads to.
    let mut lanes: Vec<Option<usize>> = vec![None; parents.len() + 1];
    let node = |(entry, &parent): (usize, &Option<usize>)| {
        let from = parent.and_then(|_| lanes.iter().position(|&owner| owner == parent));
        let freed = from.filter(|_| parent.and_then(last_child) == Some(entry));
        freed.into_iter().for_each(|lane| lanes[lane] = None);
        let passing = (0..lanes.len()).filter(|&lane| lanes[lane].is_some()).collect();
        let first_free = |start| (start..lanes.len()).find(|&lane| lanes[lane].is_none());
        let lane = first_free(usize::from(!trunk.contains(&entry))).unwrap_or(0);
        let has_children = last_child(entry).is_some();
        lanes[lane] = has_children.then_some(entry);
        TreeNode { lane, from, passing, has_children }
    };
    parents.iter().enumerate().map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losers_branch_off_and_the_bests_line_runs_straight() {
        let nodes = lay_out(&[None, Some(0), Some(0), Some(2), Some(2), Some(3)], &[0, 2, 4]);
        let lanes: Vec<_> = nodes.iter().map(|it| (it.from, it.lane, &it.passing[..])).collect();
        let expected: [(_, _, &[usize]); 6] = [
            (None, 0, &[]),
            (Some(0), 1, &[0]),
            (Some(0), 0, &[]),
            (Some(0), 1, &[0]),
            (Some(0), 0, &[1]),
            (Some(1), 1, &[]),
        ];
        assert_eq!(lanes, expected);
    }
}
