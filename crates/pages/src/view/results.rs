//! An experiment's classes and rows, beside a baseline's if there is one.

use lathe_proto::{
    v1::{self, Outcome},
    word::Word,
};
use serde::Serialize;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    matrix::Matrix,
    reader::{Reader, Result},
    render::PageLimits,
};

const ROWS_A_PAGE: i32 = 25;
const MIX_UPS: usize = 8;
/// What most needs reading comes first.
const ORDER: [Outcome; 7] = {
    use Outcome::*;
    [Broken, Wrong, Failed, Fixed, Right, Recorded, Partial]
};

pub enum Rows {
    /// The first of each outcome, for a report to filter by itself.
    Sample,
    Page(RowQuery),
}

#[derive(Serialize)]
pub struct RowQuery {
    pub outcome: String,
    pub class: String,
    pub text: String,
    pub page: String,
}

pub async fn values(
    reader: &Reader,
    (id, experiment): (&str, &v1::Experiment),
    baseline: Option<&str>,
    rows: &Rows,
) -> Result<Value> {
    let (run, baseline) = (id.to_owned(), baseline.filter(|it| *it != id).map(String::from));
    let request =
        v1::GetBreakdownRequest { run: run.clone(), baseline: baseline.clone(), by: None };
    let breakdown = reader.control().get_breakdown(request).await?.into_inner();
    let count = |outcome: Outcome| Some((outcome, *breakdown.outcomes.get(&outcome.word()?)?));
    let counts: Vec<_> = ORDER.into_iter().filter_map(count).collect();

    let all = v1::SearchRowsRequest { run, baseline: baseline.clone(), ..Default::default() };
    let (requests, query) = match rows {
        Rows::Sample => {
            let page_size = PageLimits::LARGEST.rows as i32;
            let sample = |&(outcome, _): &(Outcome, _)| v1::SearchRowsRequest {
                outcome: outcome.into(),
                page_size,
                ..all.clone()
            };
            (counts.iter().map(sample).collect(), None)
        }
        Rows::Page(query) => {
            let request = v1::SearchRowsRequest {
                outcome: Outcome::number(&query.outcome),
                class: query.class.clone(),
                text: query.text.clone(),
                page_size: ROWS_A_PAGE,
                page_token: query.page.clone(),
                ..all
            };
            (vec![request], Some(query))
        }
    };
    let mut pages = Vec::new();
    for request in requests {
        match reader.control().search_rows(request).await {
            // The dataset has been deleted. The figures stand without it.
            Err(status) if status.code() == Code::FailedPrecondition => break,
            page => pages.push(page?.into_inner()),
        }
    }

    let former = match &baseline {
        Some(baseline) => reader.experiment(baseline).await?.metrics,
        None => None,
    };
    let confusions = &breakdown.confusions;
    let mix_ups = confusions.iter().filter(|it| it.decision.as_ref() != Some(&it.expected));
    Ok(json!({
        "id": id,
        "baseline": baseline,
        "experiment": experiment,
        "former": former,
        "outcomes": Value::from_iter(counts.iter().filter_map(|(it, rows)| Some((it.word()?, *rows)))),
        "pages": pages,
        "query": query,
        "has_confusions": !confusions.is_empty(),
    "matrix": Matrix::new(confusions),
        "mix_ups": Vec::from_iter(mix_ups.take(MIX_UPS)),
    }))
}
