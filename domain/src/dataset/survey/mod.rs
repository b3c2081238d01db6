//! One pass over a job's rows, to learn their classes and divide them.

mod warnings;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use self::warnings::{Glimpse, Sightings};
use crate::{
    dataset::{
        Row, expected, group,
        split::{Member, Part, Shares, Span, deal, shuffle, stratum},
    },
    design::Fields,
    digest::Digest,
    id::SplitId,
    invalid::{Invalid, nearest},
    job::{Data, Overlap},
    prompt::output::{FieldType, MAX_VALUES},
    run::Kind,
    text::{count, fold, shown},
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
    glimpses: Vec<Glimpse>,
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
    pub warnings: Vec<String>,
}

/// The expected answers.
pub struct Labels {
    /// One for each class, in its commonest spelling, unless there are too many.
    pub all: Option<Vec<Value>>,
    /// Those that the optimizer may know of. Empty if the answers are free text.
    pub in_train: Vec<String>,
    pub kind: FieldType,
}

impl<'a> Survey<'a> {
    /// With room for so many rows.
    pub fn new(data: &'a Data, fields: &'a Fields, rows: u32) -> Self {
        let (classes, types, unlabelled, without_input, glimpses) = Default::default();
        let members = Vec::with_capacity(rows as usize);
        Self { data, fields, members, classes, types, unlabelled, without_input, glimpses }
    }

    /// `file` is the part that the row's file was given for, `Train` for the main file.
    pub fn push(&mut self, file: Part, number: u32, row: &Row) {
        let stratum = match expected(row, self.fields.expected.as_deref()) {
            Some(answer) => match self.classify(answer) {
                Some(stratum) => stratum,
                None => return,
            },
            None if self.fields.expected.is_none() => 0,
            None => return self.unlabelled.add(file, number),
        };
        let is_blank = |field| row.get(field).is_none_or(|it| shown(it).trim().is_empty());
        if self.fields.identifying.iter().all(is_blank) {
            self.without_input.add(file, number);
        }
        self.glimpse(stratum, row);
        let group = group(row, &self.fields.identifying);
        self.members.push(Member { group, stratum, row: number, file, part: file });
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
        let mut warnings = self.warnings();

        let shares = self.data.shares.filter(|_| kind.searches());
        match shares {
            Some(shares) => {
                warnings.extend(self.settle_overlap()?);
                self.divide(shares)?;
            }
            None => self.members.iter_mut().for_each(|member| member.part = Part::All),
        }
        // A lone experiment keeps the file's order, so that its export lines up with the file.
        if kind.searches() {
            shuffle(&mut self.members, self.data.seed);
        }

        let recipe = (kind, self.data, &self.fields.expected, &self.fields.identifying);
        let id = SplitId(Digest::of(&recipe).uuid());
        Ok(Split { id, labels: self.labels(), members: self.members, warnings })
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

    /// A row that the search has seen proves nothing, so it may be in one file only.
    fn settle_overlap(&mut self) -> Result<Option<String>, Invalid> {
        let given = self.members.iter().filter(|member| member.file != Part::Train);
        let last: HashMap<_, _> = given.map(|member| (member.group, *member)).collect();
        let twin = |member: &Member| last.get(&member.group).filter(|it| it.file != member.file);
        let mut clashes = self.members.iter().filter_map(|member| Some((member, twin(member)?)));
        let Some((member, other)) = clashes.next() else { return Ok(None) };
        let rows = count(1 + clashes.count() as u32, "row");
        if self.data.overlap == Overlap::Refuse {
            let message = format!(
                "row {} of this file is also row {} of the {} file, and {rows} overlap so in all. \
                 A row that the search has seen proves nothing: remove them, or set \
                 dataset.overlap = \"drop\"",
                other.row, member.row, member.file,
            );
            return Err(Invalid::new(format!("dataset.{}", other.file), message));
        }
        self.members.retain(|member| twin(member).is_none());
        Ok(Some(format!("Set aside {rows} that the selection or test file also holds.")))
    }

    fn divide(&mut self, mut shares: Shares) -> Result<(), Invalid> {
        if self.data.selection.is_some() {
            shares.selection = 0.0;
        }
        if self.data.test.is_some() {
            shares.test = 0.0;
        }
        let main = self.members.partition_point(|member| member.file == Part::Train);
        deal(&mut self.members[..main], shares, self.data.seed);

        let wants_test = shares.test > 0.0 || self.data.test.is_some();
        let needs =
            [(Part::Train, 1), (Part::Selection, 1), (Part::Test, 2 * u32::from(wants_test))];
        for (part, least) in needs {
            let rows = self.members.iter().filter(|member| member.part == part).count() as u32;
            if rows < least {
                let message = format!(
                    "dividing {} leaves {rows} for {part}. Add rows (about 300 can show a gain of \
                     20 points), or set dataset.split = \"none\" to search without proof",
                    count(self.members.len() as u32, "row"),
                );
                return Err(Invalid::new("dataset.split", message));
            }
        }
        Ok(())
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
