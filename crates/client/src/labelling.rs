//! Moving to another model with no labels. The job's own model first answers every row, in an
//! evaluation of its own, and those answers then stand in for the expected ones.

use std::{collections::HashMap, sync::Arc};

use futures::TryStreamExt;
use lathe_domain::{dataset::Row, text::clip};
use lathe_proto::v1;
use lathe_workflows::design::DEFAULT_EXPECTED;
use serde_json::Value;

use crate::{Client, Result, pages, prepare::Prepared};

impl Prepared {
    /// The evaluation that has to come first, if the job has alternatives and nothing to score them by.
    pub fn labelling(&self) -> Option<v1::Job> {
        let (job, [dataset]) = (&self.checked, &self.datasets[..]) else { return None };
        let has_answers = job.data.expected.is_some()
            || job.data.history.is_some()
            || dataset.columns.iter().any(|column| column == DEFAULT_EXPECTED);
        let needs_none = !job.judges.is_empty()
            || self.job.output.as_ref().is_some_and(|it| it.threshold.is_some());
        if job.alternatives.is_empty() || has_answers || needs_none {
            return None;
        }
        let name = format!("{} · answers", clip(&job.name, 150));
        Some(v1::Job {
            name,
            alternatives: Vec::new(),
            goals: Vec::new(),
            search: None,
            ..self.labelled_by_its_model()
        })
    }

    /// The job with the answers of that evaluation, and with what it has left of the budget.
    pub async fn labelled(&self, client: &Client, labelling: &v1::Run) -> Result<v1::Job> {
        let request = v1::ListCellsRequest {
            run: labelling.id.clone(),
            page_size: 1000,
            ..Default::default()
        };
        let (mut answers, mut pages) = (HashMap::new(), pages!(client, list_cells, request));
        while let Some(page) = pages.try_next().await? {
            for cell in page.cells {
                if let Some(decision) = cell.decision {
                    answers.entry(cell.row).or_insert(decision);
                }
            }
        }
        let edit = move |number, json: String| {
            let mut row: Row = serde_json::from_str(&json).unwrap_or_default();
            row.insert(DEFAULT_EXPECTED.into(), answers.get(&number).cloned().into());
            Value::Object(row).to_string()
        };
        let mut job = self.labelled_by_its_model();
        job.dataset.get_or_insert_default().id =
            self.datasets[0].store(client, Arc::new(edit)).await?;
        if let Some((budget, used)) = job.budget.as_mut().zip(labelling.usage) {
            budget.max_calls = budget.max_calls.map(|cap| cap.saturating_sub(used.calls));
            budget.max_cost =
                budget.max_cost.map(|cap| (cap - used.cost_usd.unwrap_or(0.0)).max(0.0));
        }
        Ok(job)
    }

    fn labelled_by_its_model(&self) -> v1::Job {
        let mut job = self.job.clone();
        job.dataset.get_or_insert_default().labelled_by = Some(self.checked.model.name.clone());
        job
    }
}
