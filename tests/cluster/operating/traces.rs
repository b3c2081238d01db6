//! Spans at a collector, and logs as JSON.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use lathe_tests::{cluster::ENDLESS_LEASE, project::Project, provider::Response, tickets};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::{ResourceSpans, Span},
};
use rustix::process::Signal;
use serde_json::Value;
use tokio::net::TcpListener;
use tonic::{
    Request, Status,
    transport::{Server, server::TcpIncoming},
};
use uuid::Uuid;

use crate::{Fixture, id, job, lathe};

const KEY: &str = "sk-planted-0123456789";

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<ResourceSpans>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().unwrap().extend(request.into_inner().resource_spans);
        Ok(ExportTraceServiceResponse::default().into())
    }
}

impl Collector {
    /// Returns its URL.
    async fn serve(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Server::builder().add_service(TraceServiceServer::new(self.clone()));
        tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        url
    }
}

#[tokio::test]
async fn one_trace_follows_a_run_across_the_queue_and_grpc_and_holds_no_text() {
    let (collector, mut it) = (Collector::default(), Fixture::new(ENDLESS_LEASE, 1, 0).await);
    let project = &mut it.cluster.project;
    project.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.serve().await);
    project.set_env("LATHE_LOG_FORMAT", "json");
    project.set_env("LATHE_LOG", "lathe=debug");
    project.set_env("MODEL_KEY", KEY);
    project.write_rows(tickets::FILE, tickets::rows(40));
    project.write_job(&job(&it.provider).with("model.api_key_env", "MODEL_KEY"));
    it.cluster.coordinators[0].end(Signal::TERM).await;
    it.cluster.coordinators[0].start_again(&it.cluster.project);
    it.cluster.add_worker("");
    it.provider.answer_with(|request| match request.number {
        1 => Response::error(400, &format!("{KEY} may not ask \"{}\"", tickets::PROMPT)),
        _ => tickets::models(request),
    });
    let run = it.project().json("eval").await;

    // Each sends what it has left as it leaves.
    let mut logs = it.cluster.workers[0].end(Signal::TERM).await.exits(0).stderr;
    logs += &it.cluster.coordinators[0].end(Signal::TERM).await.exits(0).stderr;
    let batches = collector.0.lock().unwrap();
    let everything = format!("{logs}{batches:?}");
    for secret in [KEY, "Classify", tickets::BILLING.cue, tickets::BILLING.label] {
        assert!(!everything.contains(secret), "{secret} has got out");
    }

    let mut spans = HashMap::<&[u8], (&str, &Span)>::new();
    for batch in batches.iter() {
        let is_worker = format!("{:?}", batch.resource).contains("lathe-worker");
        for span in batch.scope_spans.iter().flat_map(|it| &it.spans) {
            assert_eq!(Uuid::from_slice(&span.trace_id).unwrap().to_string(), id(&run));
            spans.insert(&span.span_id, (if is_worker { "worker" } else { "coordinator" }, span));
        }
    }
    let lineages = Vec::from_iter(spans.values().map(|span| {
        let line = std::iter::successors(Some(span), |it| spans.get(&it.1.parent_span_id[..]));
        Vec::from_iter(line.map(|(role, span)| format!("{role}: {}", span.name))).join(" < ")
    }));
    let task = "worker: task experiment < coordinator: publish < coordinator: run";
    let count = |leaf| lineages.iter().filter(|it| **it == format!("{leaf} < {task}")).count();
    assert_eq!(count("worker: chat apprentice"), 40, "{lineages:#?}");
    assert!(count("coordinator: Claim") > 0 && count("coordinator: Finish") > 0, "{lineages:#?}");

    let lines = logs.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let calls = Vec::from_iter(lines.filter(|line| line["call"].is_string()));
    assert_eq!(HashSet::<_>::from_iter(calls.iter().map(|it| &it["call"])).len(), 40);
    for line in calls {
        assert!(line["run"] == run["id"] && line["task"].is_string(), "{line}");
        assert_eq!(line["trace_id"], id(&run).replace('-', ""));
    }
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    for (variable, value) in [("LATHE_LOG_FORMAT", "xml"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "4317")]
    {
        let mut project = Project::new(lathe());
        project.set_env(variable, value);
        project.run("serve --listen 127.0.0.1:0").await.exits(2).says(variable);
    }
}
