//! One pass over a job's rows, to learn their classes and divide them.

mod divide;
mod warnings;

use std::{
    collections::{BTreeMap, HashSet},
    num::NonZeroU64,
};

use lathe_domain::{
    dataset::{
        Row, expected,
        groups::Grouper,
        is_blank, key,
        split::{Member, Part, Span, shuffle, stratum},
    },
    digest::Digest,
    id::SplitId,
    invalid::{Invalid, nearest},
    prompt::output::{FieldType, MAX_VALUES},
    run::Kind,
    seen::SeenRows,
    text::{fold, shown},
};
use serde_json::Value;

use self::warnings::Sightings;
use crate::{
    design::{Fields, leaks::LeakFinder},
    job::Data,
};

pub struct Survey<'a> {
    data: &'a Data,
    fields: &'a Fields,
    members: Vec<Member>,
    /// By folded name. Stops growing just past [`MAX_VALUES`].
    classes: BTreeMap<String, Class>,
    types: HashSet<FieldType>,
    unlabelled: Sightings,
    without_input: Sightings,
    grouper: Grouper,
    leaks: LeakFinder<'a>,
}

struct Class {
    stratum: u32,
    spellings: Vec<(Value, u32)>,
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

/// The expected answers.
pub struct Labels {
    /// One for each class, in its commonest spelling, unless there are too many.
    pub all: Option<Vec<Value>>,
    /// The classes that the optimizer may know of. Empty if the answers are free text.
    pub in_train: Vec<String>,
    pub kind: FieldType,
}

impl<'a> Survey<'a> {
    /// With room for so many rows.
    pub fn new(data: &'a Data, fields: &'a Fields, grouper: Grouper, rows: u32) -> Self {
        Self {
            data,
            fields,
            members: Vec::with_capacity(rows as usize),
            classes: BTreeMap::new(),
            types: HashSet::new(),
            unlabelled: Sightings::default(),
            without_input: Sightings::default(),
            grouper,
            leaks: LeakFinder::new(fields.expected.as_deref()),
        }
    }

    /// `file` is the part that the row's file was given for, `Train` for the main file. `is_seen`
    /// is by the job's starting version.
    pub fn push(&mut self, file: Part, number: u32, row: &Row, is_seen: bool) {
        let stratum = match expected(row, self.fields.expected.as_deref()) {
            Some(answer) => match self.classify(answer) {
                Some(stratum) => stratum,
                None => return,
            },
            None if self.fields.expected.is_none() => 0,
            None => return self.unlabelled.add(file, number),
        };
        if is_blank(row, &self.fields.identifying) {
            self.without_input.add(file, number);
        }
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

    /// `None` for a class that the job leaves out.
    fn classify(&mut self, answer: &Value) -> Option<u32> {
        let name = fold(&shown(answer));
        if !self.data.classes.is_empty() && !self.data.classes.contains(&name) {
            return None;
        }
        self.types.insert(FieldType::of(answer));
        let stratum = stratum(&name);
        if self.classes.len() <= MAX_VALUES {
            let class = self.classes.entry(name).or_insert(Class { stratum, spellings: vec![] });
            let answer = answer.as_str().map_or_else(|| answer.clone(), |text| text.trim().into());
            match class.spellings.iter_mut().find(|(spelling, _)| *spelling == answer) {
                Some((_, rows)) => *rows += 1,
                None => class.spellings.push((answer, 1)),
            }
        }
        Some(stratum)
    }

    pub fn finish(mut self, kind: Kind) -> Result<Split, Invalid> {
        self.check_classes()?;
        let declared = self.members.iter().map(|member| member.declared.map(NonZeroU64::get));
        let groups = self.grouper.finish(declared);
        self.members.iter_mut().zip(groups).for_each(|(member, group)| member.group = group);

        let mut warnings = self.warnings();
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
        Ok(Split { id: self.id(), labels: self.labels(), seen, members: self.members, warnings })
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
        let mut read = self.fields.inputs.iter().filter(|_| self.are_classes());
        let leak =
            read.find(|column| !self.data.inputs.contains(column) && self.leaks.is_leak(column));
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

    fn check_classes(&self) -> Result<(), Invalid> {
        if let Some(class) = self.data.classes.iter().find(|it| !self.classes.contains_key(*it)) {
            let message = format!("no row has the class \"{class}\"; correct or remove it");
            return Err(Invalid::new("dataset.classes", message));
        }
        if self.members.is_empty() {
            let message = "no row has a value in this column; name the one that holds the answers";
            return Err(Invalid::new("dataset.expected", message));
        }
        Ok(())
    }

    /// Answers that seldom repeat are free text, not classes.
    fn are_classes(&self) -> bool {
        let classes = self.classes.len();
        classes <= MAX_VALUES && (classes <= 20 || 2 * classes <= self.members.len())
    }

    fn labels(&self) -> Labels {
        let spelling = |class: &Class| {
            let commonest = class.spellings.iter().rev().max_by_key(|(_, rows)| *rows);
            commonest.map(|(spelling, _)| spelling.clone())
        };
        let (listable, are_classes) = (self.classes.len() <= MAX_VALUES, self.are_classes());
        let learnt_from =
            self.members.iter().filter(|it| matches!(it.part, Part::Train | Part::All));
        let strata: HashSet<_> =
            learnt_from.filter(|_| are_classes).map(|member| member.stratum).collect();
        let in_train = self.classes.values().filter(|class| strata.contains(&class.stratum));
        Labels {
            all: listable.then(|| self.classes.values().filter_map(spelling).collect()),
            in_train: in_train.filter_map(spelling).map(|it| shown(&it).into_owned()).collect(),
            kind: match Vec::from_iter(&self.types)[..] {
                [only] => *only,
                _ => FieldType::String,
            },
        }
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

    pub fn holds(&self, part: Part, class: &str) -> bool {
        let stratum = stratum(class);
        self.members.iter().any(|member| (member.part, member.stratum) == (part, stratum))
    }
}

impl Labels {
    /// Refuses a class that no row has.
    pub fn check(&self, class: &str) -> Result<(), String> {
        let Some(all) = &self.all else {
            return Err(format!("there are over {MAX_VALUES} classes; use an overall goal"));
        };
        let names: Vec<_> = all.iter().map(|label| fold(&shown(label))).collect();
        match nearest(class, names.iter().map(String::as_str)) {
            Some(near) if near == class => Ok(()),
            Some(near) => {
                Err(format!("no row has the class \"{class}\"; did you mean \"{near}\"?"))
            }
            None => Err("the rows have no classes; use an overall goal".into()),
        }
    }
}
