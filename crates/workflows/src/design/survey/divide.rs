//! Dividing a survey's rows, so that none of test is like a row that the search gets to see.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{
        deal::{deal, least},
        split::{Member, Part, Shares},
    },
    invalid::Invalid,
    text::{count, number},
};

use super::Survey;
use crate::job::Overlap;

/// A part that is further than this from its share is worth a word.
const STRAY: f64 = 0.05;

impl Survey<'_> {
    /// Gives every member its part, and returns what the user should know of that.
    pub(super) fn divide(&mut self, mut shares: Shares) -> Result<Vec<String>, Invalid> {
        if self.data.overlap == Overlap::Refuse {
            self.refuse_overlap("is also", |member| Some(member.key))?;
            let declared = |member: &Member| Some(member.declared?.get());
            self.refuse_overlap("has the dataset.group of", declared)?;
        }
        let has_seen_any = self.members.iter().any(|member| member.is_seen);
        let mut notes = Vec::from_iter(self.set_aside_overlap());
        notes.extend(self.set_aside_seen());

        if self.data.selection.is_some() {
            shares.selection = 0.0;
        }
        if self.data.test.is_some() {
            shares.test = 0.0;
        }
        let unfair_from =
            self.data.reviewed.as_ref().and_then(|it| it.unfair_from).unwrap_or(u32::MAX);
        let is_unfair = |member: &Member| member.file == Part::Train && member.row >= unfair_from;
        let main =
            self.members.partition_point(|member| member.file == Part::Train && !is_unfair(member));
        deal(&mut self.members[..main], shares, self.data.seed);
        notes.extend(self.keep_to_train(is_unfair));
        notes.extend(self.revised_labels());
        self.check_size(Part::Train, false)?;
        self.check_size(Part::Selection, false)?;
        if shares.test > 0.0 || self.data.test.is_some() {
            self.check_size(Part::Test, has_seen_any)?;
        }
        notes.extend(strays(&self.members[..main], shares));
        Ok(notes)
    }

    /// Such rows are in train already. One that is like a row of another part must not move that.
    fn keep_to_train(&mut self, is_unfair: impl Fn(&Member) -> bool) -> Option<String> {
        let held_out = self.members.iter().filter(|member| member.part != Part::Train);
        let held_out = HashSet::<_>::from_iter(held_out.map(|member| member.group));
        let is_like_one = |member: &Member| {
            held_out.contains(&member.group)
                || member.remembered.is_some_and(|it| it != Part::Train)
        };
        let rows = self.set_aside(|member| is_unfair(member) && is_like_one(member))?;
        Some(format!(
            "Set aside {rows} of the route that may only be learnt from, and that selection or \
             test also holds, or nearly."
        ))
    }

    fn revised_labels(&self) -> Option<String> {
        let revised = &self.data.reviewed.as_ref()?.revised;
        let tested = self
            .members
            .iter()
            .filter(|it| it.part == Part::Test && revised.contains(&(it.file, it.row)))
            .count() as u32;
        (tested > 0).then(|| {
            format!(
                "The test has {} whose label was changed by somebody who had seen a model's \
                 answer, which may favour that model.",
                count(tested, "row")
            )
        })
    }

    /// Refuses rows of two files that have the same `value`.
    fn refuse_overlap(
        &self,
        how: &str,
        value: impl Fn(&Member) -> Option<u64>,
    ) -> Result<(), Invalid> {
        let given = self.members.iter().filter(|member| member.file != Part::Train);
        let last: HashMap<_, _> =
            given.filter_map(|member| Some((value(member)?, member))).collect();
        let twin =
            |member: &Member| last.get(&value(member)?).filter(|twin| twin.file != member.file);
        let mut clashes = self.members.iter().filter_map(|member| Some((member, twin(member)?)));
        let Some((member, twin)) = clashes.next() else { return Ok(()) };
        let message = format!(
            "row {} of this file {how} row {} of the {} file, and {} overlap so in all. A row that \
             the search has seen proves nothing: remove them, or set dataset.overlap = \"drop\"",
            twin.row,
            member.row,
            member.file,
            count(1 + clashes.count() as u32, "row"),
        );
        Err(Invalid::new(format!("dataset.{}", twin.file), message))
    }

    /// Keeps each group in the last of the files that have rows of it.
    fn set_aside_overlap(&mut self) -> Option<String> {
        let given = self.members.iter().filter(|member| member.file != Part::Train);
        let last: HashMap<_, _> = given.map(|member| (member.group, member.file)).collect();
        let rows = self
            .set_aside(|member| last.get(&member.group).is_some_and(|&file| file != member.file))?;
        Some(format!("Set aside {rows} that the selection or test file also holds, or nearly."))
    }

    fn set_aside_seen(&mut self) -> Option<String> {
        let seen = self.members.iter().filter(|member| member.is_seen && member.file == Part::Test);
        let seen: HashSet<_> = seen.map(|member| member.group).collect();
        let rows = self.set_aside(|member| seen.contains(&member.group))?;
        Some(format!("Set aside {rows} of the test file that the starting prompt was tuned on."))
    }

    /// Returns how many in words, if any.
    fn set_aside(&mut self, is_unfit: impl Fn(&Member) -> bool) -> Option<String> {
        let rows = self.members.extract_if(.., |member| is_unfit(member)).count() as u32;
        (rows > 0).then(|| count(rows, "row"))
    }

    fn check_size(&self, part: Part, is_for_seen_rows: bool) -> Result<(), Invalid> {
        let groups = groups_in(&self.members, part);
        if groups as usize >= least(part) {
            return Ok(());
        }
        let rows = self.members.len() as u32;
        let distinct = Part::ALL.iter().map(|&part| groups_in(&self.members, part)).sum::<u32>();
        let (cause, remedy) = if is_for_seen_rows {
            (
                "the starting prompt was tuned on these rows, which".into(),
                "Add new rows, start from the prompt as it was before",
            )
        } else {
            let alike =
                (distinct < rows).then(|| format!(", only {} of them distinct,", number(distinct)));
            (
                format!("dividing {}{}", count(rows, "row"), alike.unwrap_or_default()),
                "Add rows (about 300 can show a gain of 20 points)",
            )
        };
        let message = format!(
            "{cause} leaves {groups} for {part}. {remedy}, or set dataset.split = \"none\" to search \
             without proof"
        );
        Err(Invalid::new("dataset.split", message))
    }
}

pub fn groups_in(members: &[Member], part: Part) -> u32 {
    let own = members.iter().filter(|member| member.part == part);
    let mut groups: Vec<_> = own.map(|member| member.group).collect();
    groups.sort_unstable();
    groups.dedup();
    groups.len() as u32
}

/// Explains parts that earlier searches have kept from reaching their shares.
fn strays(members: &[Member], shares: Shares) -> Option<String> {
    let parts = [Part::Train, Part::Selection, Part::Test];
    let sizes = parts.map(|part| groups_in(members, part));
    let all = f64::from(sizes.iter().sum::<u32>());
    let is_off = |(part, size): (Part, u32)| {
        (f64::from(size) - shares.of(part) * all).abs() > 1.0 + STRAY * all
    };
    let [train, selection, test] = sizes.map(number);
    parts.into_iter().zip(sizes).any(is_off).then(|| {
        format!(
            "Train, selection and test have {train}, {selection} and {test} distinct rows, and not \
             the shares of dataset.split. A row keeps the part that an earlier search gave it, so \
             only new rows can make up the difference."
        )
    })
}
