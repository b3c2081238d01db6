//! Joining the edits that two rewrites made to one text, sentence by sentence.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// `ours`, with each edit that `theirs` made to `base`, unless ours changed the same sentences.
pub fn merge(base: &str, ours: &str, theirs: &str) -> String {
    let base = sentences(base);
    let mut edits = edits_of(&base, ours);
    let is_new = |sentence: &&str| !sentences(ours).iter().any(|it| it.trim() == sentence.trim());
    for (range, mut added) in edits_of(&base, theirs) {
        if edits.iter().all(|(own, _)| own.end <= range.start || range.end <= own.start) {
            added.retain(is_new);
            edits.push((range, added));
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));

    let (mut merged, mut done) = (Vec::new(), 0);
    for (range, added) in edits {
        merged.extend(&base[done..range.start]);
        merged.extend(added);
        done = range.end;
    }
    merged.extend(&base[done..]);
    // What was the first sentence of a text has no space ahead of it.
    let parting =
        |sentence: &str| if sentence.starts_with(char::is_whitespace) { "" } else { "\n" };
    let mut text = String::new();
    for sentence in merged {
        text.extend([if text.ends_with(FULL_STOPS) { "" } else { parting(sentence) }, sentence]);
    }
    text.trim().into()
}

/// These are followed by no space.
const FULL_STOPS: [char; 3] = ['。', '！', '？'];

/// Each stretch of `base` that `text` changes, with what it has there.
fn edits_of<'a>(base: &[&str], text: &'a str) -> Vec<(Range<usize>, Vec<&'a str>)> {
    let own = sentences(text);
    let [old, new] = [base, &own].map(|all| Vec::from_iter(all.iter().map(|it| it.trim())));
    let steps = capture_diff_slices(Algorithm::Myers, &old, &new).into_iter();
    let changes = steps.filter(|step| step.tag() != DiffTag::Equal);
    changes.map(|step| (step.old_range(), own[step.new_range()].into())).collect()
}

/// Sentences and lines, each with the space that precedes it.
fn sentences(text: &str) -> Vec<&str> {
    let (mut sentences, mut start) = (Vec::new(), 0);
    for (at, letter) in text.char_indices() {
        let so_far = &text[start..at];
        let has_ended = letter == '\n'
            || so_far.ends_with(FULL_STOPS)
            || letter == ' ' && so_far.ends_with(['.', '!', '?']);
        if has_ended && !so_far.trim().is_empty() {
            sentences.push(so_far);
            start = at;
        }
    }
    sentences.push(&text[start..]);
    sentences
}

#[cfg(test)]
mod tests {
    use super::merge;

    #[test]
    fn separate_edits_are_all_kept_and_a_shared_one_once() {
        let base = "Sort it. Be brief.\n\n{{text}}";
        let ours = "Sort it. Be brief.\n- a\n- c\n\n{{text}}";
        let theirs = "Sort the ticket. Be brief.\n- b\n- c\n\n{{text}}";
        assert_eq!(
            merge(base, ours, theirs),
            "Sort the ticket. Be brief.\n- a\n- c\n- b\n\n{{text}}"
        );
        assert_eq!(merge("{{text}}", "- a\n{{text}}", "- b\n{{text}}"), "- a\n- b\n{{text}}");
        assert_eq!(merge("分类。", "分类。甲。", "分类。乙。"), "分类。甲。乙。");
    }

    #[test]
    fn where_both_changed_a_sentence_ours_stands() {
        assert_eq!(merge("A. B.", "A. Ours.", "Theirs, all new."), "A. Ours.");
    }
}
