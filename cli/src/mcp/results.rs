//! The tools that follow runs, and read what they have found.

use std::{fs::File, io::Write, time::Duration};

use lathe_client::{Client, bundle, call, export, follow::watch};
use lathe_proto::v1::{self, Outcome};
use serde_json::{Value, json};

use super::{
    Tools,
    answers::{MAX_CHARS, brief, next_page},
    arguments::{self, Format},
};
use crate::{
    backend::Backend,
    display,
    failure::{Failure, Result},
};

const A_PAGE: i32 = 10;
const WAIT_SECONDS: u64 = 30;
const MAX_WAIT_SECONDS: u64 = 600;

impl Tools {
    pub(super) async fn follow(&self, it: arguments::Follow) -> Result<Value> {
        let client = self.client_of(&it.id).await?;
        let patience = it.wait_seconds.unwrap_or(WAIT_SECONDS).min(MAX_WAIT_SECONDS);
        let watched =
            tokio::time::timeout(Duration::from_secs(patience), watch(&client, &it.id, drop));
        watched.await.unwrap_or(Ok(()))?;
        let run = client.run(&it.id).await?;
        let mut answer = brief(&run);
        answer["summary"] = display::summary::of(&self.global, &run, false).trim().into();
        answer["waiting"] = json!(run.waiting);
        Ok(answer)
    }

    pub(super) async fn runs(&self, it: arguments::Page) -> Result<Value> {
        if self.global.server().is_none() && !self.global.folder().has_database() {
            return Ok(json!({"runs": []}));
        }
        let client = Backend::open(&self.global).await?.client;
        let request = v1::ListRunsRequest {
            page_size: A_PAGE,
            page_token: it.page,
            all_projects: self.global.project.is_none(),
        };
        let page = call!(client, list_runs, request).await?;
        let runs = Vec::from_iter(page.runs.iter().map(brief));
        Ok(json!({"runs": runs, "next_page": next_page(page.next_page_token)}))
    }

    pub(super) async fn stop(&self, it: arguments::Run) -> Result<Value> {
        let (client, id) = (self.client_of(&it.id).await?, &it.id);
        let stop = |client: Client| async move { client.stop(id, false).await };
        Ok(brief(&self.drivers.command(&client, id, false, stop).await?))
    }

    pub(super) async fn errors(&self, it: arguments::Errors) -> Result<Value> {
        let client = self.client_of(&it.id).await?;
        let run = client.run(&it.id).await?;
        if run.kind() == v1::Kind::Comparison {
            let message = "a comparison has only test rows; give the id of one method's search";
            return Err(Failure::input(message));
        }
        let experiment = *export::experiments(&run)?.first().ok_or_else(export::no_result)?;
        let request = v1::SearchRowsRequest {
            run: experiment.clone(),
            outcome: (if it.failed { Outcome::Failed } else { Outcome::Wrong }).into(),
            class: it.class,
            page_size: A_PAGE,
            page_token: it.page,
            ..Default::default()
        };
        let page = call!(client, search_rows, request).await?;
        let request = v1::GetBreakdownRequest { run: experiment.clone(), baseline: None, by: None };
        let breakdown = call!(client, get_breakdown, request).await?;
        let row = |v1::RowSummary { row, input, expected, answer, .. }| {
            let v1::RowAnswer { text, remark, .. } = answer.unwrap_or_default();
            json!({"row": row, "input": input, "expected": expected, "answer": text, "remark": remark})
        };
        let mix_ups =
            breakdown.confusions.iter().filter(|it| it.decision.as_ref() != Some(&it.expected));
        Ok(json!({
            "outcomes": breakdown.outcomes,
            "commonest": Vec::from_iter(mix_ups.take(5)),
            "rows": Vec::from_iter(page.rows.into_iter().map(row)),
            "next_page": next_page(page.next_page_token),
        }))
    }

    pub(super) async fn diff(&self, it: arguments::Diff) -> Result<Value> {
        let client = self.client_of(&it.baseline).await?;
        let request = v1::DiffRunsRequest {
            baseline: it.baseline,
            candidate: it.candidate,
            limit: A_PAGE as u32,
        };
        let diff = client.diff(request).await?;
        let placebo = "The gate has a placebo, whose calls cost money; `lathe diff` scores it.";
        Ok(json!({
            "verdict": json!(diff)["verdict"],
            "lift": diff.lift,
            "summary": display::gates::of(&self.global, &diff),
            "notices": diff.needs_placebo.then_some([placebo]),
        }))
    }

    pub(super) async fn export(&self, it: arguments::Export) -> Result<Value> {
        let client = &self.client_of(&it.id).await?;
        let version = export::version(client, &it.id).await?;
        let text = match it.format {
            Format::Messages => {
                json!(export::messages(client, &it.id, &version, None).await?).to_string()
            }
            Format::Version => json!(version).to_string(),
            Format::Bundle => bundle::export(client, &version.id).await?,
        };
        let chars = text.chars().count();
        let Some(out) = it.out else {
            let piece = String::from_iter(text.chars().skip(it.offset).take(MAX_CHARS));
            let next = Some(it.offset.saturating_add(MAX_CHARS)).filter(|&next| next < chars);
            return Ok(
                json!({"version": version.id, "text": piece, "chars": chars, "next_offset": next}),
            );
        };
        let written = File::create_new(&out).and_then(|mut file| writeln!(file, "{text}"));
        written.map_err(|error| {
            Failure::input(format!("cannot write {}: {error}; name a new file", out.display()))
        })?;
        Ok(json!({"version": version.id, "written": out.to_string_lossy(), "chars": chars}))
    }
}
