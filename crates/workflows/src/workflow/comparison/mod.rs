//! Methods search one after another from one baseline. Only then is test read, once for them all.

mod ranking;

use lathe_domain::{
    Timestamp,
    dataset::split::Span,
    id::{RunId, VersionId},
    run::{Cause, Reason},
    stats::contrast::is_a_loss,
    text::count,
};
pub use ranking::{Margin, Place, Standings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CallRange, Choice, Experiment, Need, Workflow,
    context::{Break, Context, Flow, at},
    experiment::Measured,
};
use crate::{design::Design, job::method::Charge, query::Query};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub design: Design,
    pub baseline: VersionId,
    pub test: Span,
    pub entrants: Vec<Entrant>,
    pub standings: Option<Standings>,
    /// Rises whenever the test has to be measured again.
    pass: u32,
}

/// A method in a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entrant {
    pub name: String,
    /// Ready to start. Its design has no test rows.
    search: Workflow,
    started: Option<Timestamp>,
    pub result: Option<SearchResult>,
}

/// What a method's search came to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchResult {
    pub run: RunId,
    pub version: VersionId,
    pub charge: Charge,
    pub duration_ms: Timestamp,
}

impl Entrant {
    pub fn new(name: String, search: Workflow) -> Self {
        Self { name, search, started: None, result: None }
    }

    fn finish(&mut self, cx: &mut Context) -> Flow<SearchResult> {
        if let Some(result) = self.result {
            return Ok(result);
        }
        let (key, started) =
            (format!("method/{}/", self.name), *self.started.get_or_insert(cx.now));
        let name = cx.child_name(&self.name);
        let Choice { best: version, mut forebears, spent_elsewhere } =
            cx.ask(&key, || Need::Child { name, workflow: self.search.clone() })?;
        let run = cx.child(&key);
        forebears.push(run);
        let mut charge: Charge =
            cx.ask(&format!("{key}charge"), || Need::Query(Query::Charge(forebears)))?;
        charge.is_rough |= spent_elsewhere;
        cx.forget(&key);
        Ok(*self.result.insert(SearchResult {
            run,
            version,
            charge,
            duration_ms: cx.now - started,
        }))
    }
}

impl Comparison {
    pub fn new(design: Design, baseline: VersionId, test: Span, entrants: Vec<Entrant>) -> Self {
        Self { design, baseline, test, entrants, standings: None, pass: 0 }
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        let mut results = Vec::new();
        for entrant in &mut self.entrants {
            let result = entrant.finish(cx);
            results.push(at(&entrant.name, result)?);
        }
        let mut tested = vec![self.measure(cx, self.baseline, "baseline")?];
        for (result, entrant) in results.iter().zip(&self.entrants) {
            tested.push(self.measure(cx, result.version, &entrant.name)?);
        }
        self.check_complete(&tested)?;
        let experiments: Vec<_> = tested.iter().map(|it| it.experiment).collect();
        self.standings = Some(self.rank(cx, &results, &experiments)?);
        cx.forget("");
        Ok((Reason::Finished, Value::Null))
    }

    pub(super) fn result(&self) -> Option<VersionId> {
        let first = self.standings.as_ref()?.places.first()?;
        match first.over_baseline.gain.is_some_and(is_a_loss) {
            true => Some(self.baseline),
            false => Some(self.entrants[first.entrant].result?.version),
        }
    }

    /// A version that several methods chose is measured once, under the first's name.
    fn measure(&self, cx: &mut Context, version: VersionId, label: &str) -> Flow<Measured> {
        let experiment = Experiment::new(version, self.test, self.design.scoring.clone(), false);
        let key = format!("test{}/{version}", self.pass);
        at("test", cx.measure(&key, &format!("{label} · test"), experiment))
    }

    /// Leaving a row out would favour whichever version failed on it.
    fn check_complete(&mut self, tested: &[Measured]) -> Flow<()> {
        let names = ["the baseline"].into_iter().chain(self.entrants.iter().map(|it| &*it.name));
        let Some((name, Measured { experiment, summary })) =
            names.zip(tested).find(|(_, it)| it.summary.counts.failed > 0)
        else {
            return Ok(());
        };
        let message = format!(
            "a comparison needs every test row, but {} of {name} failed; experiment {experiment} \
             lists them, and a resume sends them again. The first error: {}",
            count(summary.counts.failed, "cell"),
            summary.first_error.as_deref().unwrap_or_default(),
        );
        self.pass += 1;
        Err(Break::Stop(Cause::new(Reason::LowCoverage, message)))
    }

    pub(super) fn forecast(&self) -> CallRange {
        let test = self.design.scoring.calls(self.test.len());
        let searches = self.entrants.iter().map(|entrant| entrant.search.forecast());
        searches.fold(CallRange { least: test, most: test }, |sum, search| CallRange {
            // Methods that send the same requests pay for them once.
            least: sum.least.max(test + search.least),
            most: sum.most + search.most + test,
        })
    }
}
