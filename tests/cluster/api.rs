//! The control plane as another program sees it, on `lathe serve`.

use futures::{StreamExt, stream};
use lathe_proto::{
    error::as_invalid,
    transport::{ControlClient, Transport},
    v1::{self, prompt_spec::Source},
};
use lathe_tests::{
    project::{Process, Project},
    provider::Provider,
    services::free_port,
    tickets,
};
use tonic::{Code, Status};

use crate::{furnish, lathe};

struct Served {
    project: Project,
    provider: Provider,
    server: Process,
    command: String,
    client: ControlClient,
}

impl Served {
    async fn new() -> Self {
        let (mut project, address) = (Project::new(lathe()), format!("127.0.0.1:{}", free_port()));
        let command = format!("serve --listen {address} --http 127.0.0.1:0 --lease-seconds 3600");
        let server = project.spawn(&command);
        server.wait_for_stderr("control plane at").await;
        project.set_env("LATHE_SERVER", &address);
        let (provider, client) =
            (Provider::start(tickets::models).await, Transport::remote(&address, None));
        Self { project, provider, server, command, client: client.unwrap().control() }
    }

    async fn upload(&mut self, rows: Vec<String>, last: bool) -> Result<v1::Dataset, Status> {
        let batches = stream::iter([v1::UploadDatasetRequest { rows, last }]);
        Ok(self.client.upload_dataset(batches).await?.into_inner().dataset.unwrap())
    }

    async fn job(&mut self) -> v1::Job {
        let id = self.upload(rows(), true).await.unwrap().id;
        let model = |name: &str| v1::Model {
            name: Some(name.into()),
            base_url: Some(self.provider.url()),
            ..Default::default()
        };
        v1::Job {
            name: "tickets".into(),
            dataset: Some(v1::DatasetSpec {
                id,
                expected: Some("label".into()),
                ..Default::default()
            }),
            prompt: Some(v1::PromptSpec {
                source: Some(Source::Text(tickets::PROMPT.into())),
                ..Default::default()
            }),
            model: Some(model(tickets::TASK_MODEL)),
            optimizer: Some(model(tickets::OPTIMIZER)),
            search: Some(v1::Search {
                strategy: v1::Strategy::Reflect.into(),
                max_rounds: Some(3),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    async fn create(&mut self, job: v1::Job, request_id: &str) -> Result<v1::Run, Status> {
        let (kind, request_id) = (v1::Kind::Optimization.into(), request_id.into());
        let request = v1::CreateRunRequest { kind, job: Some(job), fresh: true, request_id };
        Ok(self.client.create_run(request).await?.into_inner().run.unwrap())
    }

    async fn watch(&mut self, id: &str, cursor: &str) -> tonic::Streaming<v1::WatchRunResponse> {
        let request = v1::WatchRunRequest { id: id.into(), cursor: cursor.into() };
        self.client.watch_run(request).await.unwrap().into_inner()
    }

    async fn finished(&mut self) -> v1::Run {
        let job = self.job().await;
        let id = self.create(job, "").await.unwrap().id;
        let mut updates: Vec<_> = self.watch(&id, "").await.collect().await;
        updates.pop().unwrap().unwrap().run.unwrap()
    }
}

fn rows() -> Vec<String> {
    tickets::rows(120).map(|row| row.to_string()).collect()
}

/// It can be read as it is, but not once it is stored within something else.
fn too_deep() -> String {
    format!("{{\"a\": {}{}}}", "[".repeat(125), "]".repeat(125))
}

#[track_caller]
fn refused_field<T>(result: Result<T, Status>) -> String {
    let status = result.err().unwrap();
    assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    as_invalid(&status).unwrap().field
}

/// Every item of a listing, three at a time.
macro_rules! paged {
    ($served:expr, $method:ident, $items:ident, $request:expr) => {{
        let (mut request, mut items) = ($request, Vec::new());
        request.page_size = 3;
        loop {
            let page = $served.client.$method(request.clone()).await.unwrap().into_inner();
            assert!(page.$items.len() <= 3);
            items.extend(page.$items);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break items;
            }
        }
    }};
}

#[tokio::test]
async fn everything_about_a_run_can_be_read_in_pages() {
    let mut it = Served::new().await;
    let done = it.finished().await;
    let (run, baseline) = (done.id.clone(), done.children[0].id.clone());

    let calls = paged!(
        it,
        list_calls,
        calls,
        v1::ListCallsRequest { run: run.clone(), ..Default::default() }
    );
    assert_eq!(calls.len(), it.provider.calls());
    let cells =
        paged!(it, list_cells, cells, v1::ListCellsRequest { run: baseline, ..Default::default() });
    assert_eq!(
        cells.iter().filter(|cell| cell.grade() == v1::Grade::Correct).count() * 4,
        cells.len()
    );
    let rounds = paged!(
        it,
        list_rounds,
        rounds,
        v1::ListRoundsRequest { run: run.clone(), ..Default::default() }
    );
    assert!(rounds.len() == 3 && rounds[0].candidates[0].findings.is_some());
    let events =
        paged!(it, list_events, events, v1::ListEventsRequest { run, ..Default::default() });
    assert_eq!(
        [&events[0].kind, &events.last().unwrap().detail],
        ["created", "completed (perfect_score)"]
    );

    let request = v1::ListVersionsRequest { name: "tickets".into(), ..Default::default() };
    let versions = paged!(it, list_versions, versions, request);
    assert_eq!(versions.iter().map(|version| version.number).collect::<Vec<_>>(), [4, 3, 2, 1]);
    assert_eq!(versions[0].parent.as_ref(), Some(&versions[1].id));
    let prompts = paged!(it, list_prompts, prompts, v1::ListPromptsRequest::default());
    assert_eq!(
        prompts,
        [v1::Prompt { name: "tickets".into(), versions: 4, chosen: versions[0].id.clone() }]
    );
}

#[tokio::test]
async fn a_repeated_request_gets_the_first_ones_run() {
    let mut it = Served::new().await;
    let (job, mut ids) = (it.job().await, Vec::new());
    for request in ["a", "b", "a", "c", "d"] {
        ids.push(it.create(job.clone(), request).await.unwrap().id);
    }
    assert_eq!(ids.remove(2), ids[0]);
    let runs = paged!(it, list_runs, runs, v1::ListRunsRequest::default());
    assert_eq!(runs.into_iter().rev().map(|run| run.id).collect::<Vec<_>>(), ids);
}

#[tokio::test]
async fn a_watch_goes_on_from_its_cursor() {
    let mut it = Served::new().await;
    it.provider.hold_after(0);
    let job = it.job().await;
    let id = it.create(job, "").await.unwrap().id;
    let mut first = it.watch(&id, "").await;
    let cursor = loop {
        // The baseline has three slices, and nothing changes once all are claimed.
        let update = first.message().await.unwrap().unwrap();
        if update.run.unwrap().active_tasks == 3 {
            break update.cursor;
        }
    };

    let mut second = it.watch(&id, &cursor).await;
    it.client.cancel_run(v1::CancelRunRequest { id, ..Default::default() }).await.unwrap();
    let update = second.message().await.unwrap().unwrap();
    assert_eq!(update.run.unwrap().state(), v1::State::Cancelled);
}

#[tokio::test]
async fn a_refusal_names_its_field_or_its_state() {
    let mut it = Served::new().await;
    let job = it.job().await;
    let search = Some(v1::Search { max_rounds: Some(51), ..Default::default() });
    assert_eq!(
        refused_field(it.create(v1::Job { search, ..job.clone() }, "").await),
        "search.max_rounds"
    );
    let search = Some(v1::Search { strategy: 99, ..Default::default() });
    assert_eq!(
        refused_field(it.create(v1::Job { search, ..job.clone() }, "").await),
        "search.strategy"
    );
    let model = job.model.clone().map(|it| v1::Model { extra_body: Some(too_deep()), ..it });
    assert_eq!(
        refused_field(it.create(v1::Job { model, ..job.clone() }, "").await),
        "model.extra_body"
    );
    assert_eq!(refused_field(it.create(v1::Job { dataset: None, ..job }, "").await), "dataset.id");
    let request = v1::ListRunsRequest { page_size: -1, ..Default::default() };
    assert_eq!(refused_field(it.client.list_runs(request).await), "page_size");
    let request = v1::ListRunsRequest { page_token: "?".into(), ..Default::default() };
    assert_eq!(refused_field(it.client.list_runs(request).await), "page_token");
    assert_eq!(it.provider.calls(), 0);

    let unknown = it.client.get_run(v1::GetRunRequest { id: "%".into() }).await;
    assert_eq!(unknown.unwrap_err().code(), Code::NotFound);
    let id = it.finished().await.id;
    let late = it.client.stop_run(v1::StopRunRequest { id, ..Default::default() }).await;
    assert_eq!(late.unwrap_err().code(), Code::FailedPrecondition);
}

#[tokio::test]
async fn a_command_that_is_repeated_or_refused_changes_nothing() {
    let mut it = Served::new().await;
    it.provider.hold_after(0);
    let job = it.job().await;
    let id = it.create(job, "").await.unwrap().id;
    let stop = v1::StopRunRequest { id: id.clone(), interrupted: false, request_id: "a".into() };
    let resume = |max_calls, request_id: &str| {
        let budget = Some(v1::Budget { max_calls: Some(max_calls), max_cost: None });
        v1::ResumeRunRequest { id: id.clone(), budget, request_id: request_id.into() }
    };
    let cancel = v1::CancelRunRequest { id: id.clone(), request_id: "a".into() };

    it.client.stop_run(stop.clone()).await.unwrap();
    for _ in 0..2 {
        it.client.resume_run(resume(500, "a")).await.unwrap();
    }
    let late = it.client.stop_run(stop).await.unwrap().into_inner().run.unwrap();
    assert_eq!(late.state(), v1::State::Running);
    it.client.cancel_run(cancel.clone()).await.unwrap();
    it.client.resume_run(resume(900, "b")).await.unwrap_err();
    let run = it.client.cancel_run(cancel).await.unwrap().into_inner().run.unwrap();
    assert_eq!((run.state(), run.budget.unwrap().max_calls), (v1::State::Cancelled, Some(500)));
}

#[tokio::test]
async fn a_bad_upload_is_refused_and_leaves_no_dataset() {
    let mut it = Served::new().await;
    let row = |bytes| format!("{{\"text\": \"{}\"}}", "x".repeat(bytes));
    assert_eq!(refused_field(it.upload(vec![row(3 << 20)], true).await), "rows");
    assert_eq!(refused_field(it.upload(vec![row(1 << 20); 5], true).await), "rows");
    assert_eq!(refused_field(it.upload(vec!["[1]".into()], true).await), "rows");
    assert_eq!(refused_field(it.upload(vec![too_deep()], true).await), "rows");
    assert_eq!(refused_field(it.upload(vec![], true).await), "rows");
    assert_eq!(refused_field(it.upload(rows(), false).await), "last");

    let id = Served::new().await.upload(rows(), true).await.unwrap().id;
    let found = it.client.get_dataset(v1::GetDatasetRequest { id }).await;
    assert_eq!(found.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn serve_goes_on_with_its_runs_after_a_kill() {
    let it = Served::new().await;
    furnish(&it.project, &it.provider);
    it.provider.hold_after(100);
    let eval = it.project.spawn("eval --json");
    it.provider.wait_for(|traffic| traffic.held == crate::CONCURRENCY).await;
    it.server.kill().await;
    it.provider.release();

    let _server = it.project.spawn(&it.command);
    assert_eq!(eval.finish().await.exits(0).json()["usage"]["calls"], crate::ROWS);
    assert_eq!(it.provider.calls(), crate::ROWS + crate::CONCURRENCY);
}

#[tokio::test]
async fn it_listens_beyond_loopback_only_when_told_to_trust_the_network() {
    Project::new(lathe()).run("serve --listen 0.0.0.0:0").await.exits(2).says("--trust-network");
}
