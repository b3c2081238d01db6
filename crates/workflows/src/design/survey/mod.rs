//! One pass over a job's rows, to learn their classes and divide them.

mod divide;
mod labels;
mod warnings;

use std::num::NonZeroU64;

use lathe_domain::{
    dataset::{
        Row, expected, field,
        groups::Grouper,
        is_blank, key,
        split::{Member, Part, Span, shuffle, stratum},
    },
    digest::Digest,
    id::SplitId,
    invalid::Invalid,
    run::Kind,
    scoring::judgment::Judgment,
    seen::SeenRows,
    text::count,
};

pub use self::labels::{Answers, Labels};
use self::warnings::Sightings;
use crate::{
    design::{Fields, leaks::LeakFinder},
    job::Data,
};

pub struct Survey<'a> {
    data: &'a Data,
    fields: &'a Fields,
    members: Vec<Member>,
    judgment: Judgment,
    answers: Answers,
    /// The inputs with dotted paths that no row has had yet.
    unfound: Vec<&'a String>,
    unlabelled: Sightings,
    without_input: Sightings,
    grouper: Grouper,
    leaks: LeakFinder<'a>,
}

pub struct Split {
    pub id: SplitId,
    /// Sorted by part, then by position.
    pub members: Vec<Member>,
    pub labels: Labels,
    /// The rows that a search over it learns from or selects on.
    pub seen: Vec<SeenRows>,
    pub warnings: Vec<String>,
}

impl<'a> Survey<'a> {
    /// With room for so many rows.
    pub fn new(
        data: &'a Data,
        fields: &'a Fields,
        judgment: Judgment,
        grouper: Grouper,
        rows: u32,
    ) -> Self {
        Self {
            data,
            fields,
            members: Vec::with_capacity(rows as usize),
            judgment,
            answers: Answers::default(),
            unfound: fields.inputs.iter().filter(|path| path.contains('.')).collect(),
            unlabelled: Sightings::default(),
            without_input: Sightings::default(),
            grouper,
            leaks: LeakFinder::new(fields.expected.as_ref()),
        }
    }

    /// `file` is the part that the row's file was given for, `Train` for the main file. `is_seen`
    /// is by the job's starting version.
    pub fn push(&mut self, file: Part, number: u32, row: &Row, is_seen: bool) {
        let stratum = match expected(row, self.fields.expected.as_ref()) {
            Some(answer) => match self.answers.push(&answer, &self.judgment, &self.data.classes) {
                Some(stratum) => stratum,
                None => return,
            },
            None if self.fields.expected.is_none() => 0,
            None => return self.unlabelled.add(file, number),
        };
        if is_blank(row, &self.fields.identifying) {
            self.without_input.add(file, number);
        }
        self.unfound.retain(|path| field(row, path).is_none());
        self.leaks.push(row);
        let declared = Some(self.data.group.as_slice()).filter(|column| !is_blank(row, column));
        let declared = declared.and_then(|column| NonZeroU64::new(key(row, column)));
        let member = Member::new(self.grouper.push(row), stratum, file, number);
        self.members.push(Member { declared, is_seen, ..member });
    }

    /// For the store to fill in the parts that it remembers.
    pub fn members_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }

    pub fn finish(mut self, kind: Kind) -> Result<Split, Invalid> {
        self.check_found()?;
        self.grouper.finish(&mut self.members);

        let mut warnings = self.warnings();
        if let Some(rows @ 1..) = self.data.reviewed.as_ref().map(|it| it.relabelled) {
            warnings.push(format!(
                "The labels of {} are from review, and not from the file.",
                count(rows, "row")
            ));
        }
        warnings.extend(self.check_leaks()?);
        match self.data.shares.filter(|_| kind.searches()) {
            Some(shares) => warnings.extend(self.divide(shares)?),
            None => self.members.iter_mut().for_each(|member| member.part = Part::All),
        }
        // A lone experiment keeps the file's order, so that its export lines up with the file.
        let mut seen = Vec::new();
        if kind.searches() {
            shuffle(&mut self.members, self.data.seed);
            seen = self.learnt_from();
        }
        let train = self.members.iter().filter(|it| matches!(it.part, Part::Train | Part::All));
        let labels = self.answers.labels(&train.map(|member| member.stratum).collect());
        Ok(Split { id: self.id(), labels, seen, members: self.members, warnings })
    }

    /// A digest of what it holds, since the same job may be divided otherwise once more is
    /// remembered.
    fn id(&self) -> SplitId {
        let mut digest = Digest::of(&[self.data.main, self.data.selection, self.data.test]);
        for &Member { key, group, row, file, part, .. } in &self.members {
            let place = u64::from(row) << 16 | (file as u64) << 8 | part as u64;
            digest.add([key, group, place].map(u64::to_le_bytes).as_flattened());
        }
        SplitId(digest.uuid())
    }

    fn learnt_from(&self) -> Vec<SeenRows> {
        let seen = || self.members.iter().filter(|member| member.part != Part::Test);
        let declared = seen().filter_map(|member| Some(member.declared?.get()));
        let mut records =
            SeenRows::of(&self.fields.likeness().columns, seen().map(|member| member.key));
        records.extend(SeenRows::of(self.data.group.as_slice(), declared));
        records
    }

    /// Refuses an input that gives the answer away, unless the job vouches for it. Where the rows
    /// hold nothing else to go by, finding the answer in it is the task, and there is a warning.
    fn check_leaks(&self) -> Result<Option<String>, Invalid> {
        let mut unvouched =
            self.fields.inputs.iter().filter(|column| !self.data.inputs.contains(column));
        let leak = unvouched.find(|column| {
            self.answers.are_classes() && self.leaks.is_leak(column)
                || self.leaks.is_transcript(column)
        });
        let Some(column) = leak else { return Ok(None) };
        let finding = format!("\"{column}\" nearly always gives its row's answer away");
        if !self.leaks.has_sound_input() {
            return Ok(Some(format!("The input {finding}, so any prompt may score well.")));
        }
        let message = format!(
            "{finding}, so every score would be too high. Take it out of the prompt, or list it \
             here with the other inputs if the model will have it in real use"
        );
        Err(Invalid::new("dataset.inputs", message))
    }

    /// Refuses a job that names what no row has.
    fn check_found(&self) -> Result<(), Invalid> {
        let unknown = self.data.classes.iter().find(|it| !self.answers.classes.contains_key(*it));
        let (key, message) = if let Some(class) = unknown {
            ("dataset.classes", format!("no row has the class \"{class}\"; correct or remove it"))
        } else if self.members.is_empty() {
            (
                "dataset.expected",
                "no row has a value in this column; name the one that holds the answers".into(),
            )
        } else if let Some(label) = self.answers.placeholder() {
            (
                "dataset.expected",
                format!(
                    "every row has \"{label}\" here, so its answers are withheld or still to \
                     come; use labelled rows"
                ),
            )
        } else if let Some(path) = self.unfound.first() {
            ("prompt", format!("no row has anything at \"{path}\"; correct the path"))
        } else {
            return Ok(());
        };
        Err(Invalid::new(key, message))
    }
}

impl Split {
    pub fn span(&self, part: Part) -> Option<Span> {
        let end = self.members.iter().filter(|member| member.part == part).count() as u32;
        (end > 0).then_some(Span { split: self.id, part, start: 0, end })
    }

    pub fn groups_in(&self, part: Part) -> u32 {
        divide::groups_in(&self.members, part)
    }

    /// How many of a part's rows have the class.
    pub fn support(&self, part: Part, class: &str) -> u32 {
        let stratum = stratum(class);
        self.members.iter().filter(|it| (it.part, it.stratum) == (part, stratum)).count() as u32
    }
}
