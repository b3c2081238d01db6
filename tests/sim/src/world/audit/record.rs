//! One tree's runs, cells and calls, followed from commit to commit.

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{
    dataset::split::Span,
    id::RunId,
    model::call::Usage,
    run::State,
    scoring::cell::{Cell, Counts, Grade},
};
use lathe_store::{Db, Result, Run};
use lathe_workflows::workflow::Workflow;

use crate::{
    journal::{Journal, Promise, Sequel, Short},
    world::Shared,
};

pub struct Record {
    pub root: RunId,
    /// As last read, with the root first.
    pub tree: Vec<Run>,
    experiments: BTreeMap<RunId, (Span, Cells)>,
    last_call: i64,
    /// The runs that have been cancelled or have failed, which aborts their calls.
    pub aborted: BTreeSet<RunId>,
}

/// By position and repetition.
type Cells = BTreeMap<(u32, u32), Cell>;

impl Record {
    pub fn new(root: RunId) -> Self {
        let (tree, experiments, last_call, aborted) = Default::default();
        Self { root, tree, experiments, last_call, aborted }
    }

    pub fn usage(&self) -> Usage {
        self.tree.iter().map(Run::usage).sum()
    }

    /// Reads the cells of the runs whose counters have moved, or else of all. That is enough, as a
    /// cell that has changed in between stays changed.
    pub async fn follow(&mut self, db: &mut Db, world: &Shared, reads_all: bool) -> Result<()> {
        let usage = self.usage();
        let earlier = std::mem::replace(&mut self.tree, db.tree(self.root).await?);
        for (at, run) in self.tree.iter().enumerate() {
            let before = earlier.get(at);
            check_state(&mut world.get().journal, before, run);
            if matches!(run.state, State::Cancelled | State::Failed) {
                self.aborted.insert(run.id);
            }
            if before.is_none()
                && let Workflow::Experiment(experiment) = db.machine(run.id).await?.workflow
            {
                self.experiments.insert(run.id, (experiment.span, Cells::new()));
            }
            if let Some((span, known)) = self.experiments.get_mut(&run.id)
                && (reads_all || before.map(|it| it.counts).unwrap_or_default() != run.counts)
            {
                let cells = db.cells(run.id, *span).await?.into_iter().flat_map(|row| row.0);
                let cells = cells.flatten().map(|it| ((it.position, it.repetition), it)).collect();
                check_cells(&mut world.get().journal, run, known, &cells);
                *known = cells;
            }
        }
        if reads_all || usage != self.usage() {
            let calls = db.calls(self.root, self.last_call, 10_000).await?;
            let world = &mut *world.get();
            for booked in calls {
                world.bill.booked(&mut world.journal, booked.run, &booked.call);
                self.last_call = booked.seq;
            }
        }
        Ok(())
    }
}

fn check_state(journal: &mut Journal, before: Option<&Run>, run: &Run) {
    let Run { id, name, state, cause, .. } = run;
    if before.is_none_or(|it| it.state != *state) {
        let why = cause.as_ref().map(|it| format!(" ({}) {}", it.reason, it.message));
        journal.note(format_args!(
            "{} \"{name}\" is {state}{}",
            Short(id),
            why.unwrap_or_default()
        ));
    }
    if let Some(before) = before.filter(|it| it.state == State::Cancelled) {
        let is_same = (before.state, before.counts) == (*state, run.counts);
        let evidence = format_args!("\"{name}\" is now {state}, with {:?}", run.counts);
        journal.require(is_same, Promise::Cancelled, evidence);
    }
}

fn check_cells(
    journal: &mut Journal,
    Run { name, counts, .. }: &Run,
    known: &Cells,
    cells: &Cells,
) {
    for (place, old) in known {
        let new = cells.get(place);
        if old.grade != Grade::Failed || new.is_none() {
            let evidence = format_args!("in \"{name}\", {old:?} became {new:?}");
            journal.require(new == Some(old), Promise::RecordedOnce, evidence);
        } else if new.is_some_and(|it| it.grade != Grade::Failed) {
            journal.sequel(Sequel::MendedCell, format_args!("{place:?} of \"{name}\""));
        }
    }
    let mut counted = Counts::default();
    cells.values().for_each(|cell| *counted.of(cell.grade) += 1);
    let evidence = format_args!("\"{name}\" says {counts:?}, and has {counted:?}");
    journal.require(counted == *counts, Promise::RecordedOnce, evidence);
}
