//! Spans on their way to an OpenTelemetry collector. Only a span's own fields go, and no log line.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use lathe_domain::trace::Trace;
use opentelemetry::{
    InstrumentationScope, KeyValue,
    trace::{SpanContext, SpanKind, Status, TraceFlags, TraceState},
};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{BatchSpanProcessor, SpanData, SpanProcessor},
};
use serde_json::Value;
use tonic::transport::Channel;

use crate::spans::{Open, Spans};

/// How long a process that is leaving waits for the collector.
const PATIENCE: Duration = Duration::from_secs(2);

/// The exporter works on a thread of its own, and drops the spans that it cannot keep up with.
#[derive(Clone)]
pub struct Exporter(Arc<BatchSpanProcessor>);

impl Exporter {
    pub fn new(collector: Channel, service: String) -> Result<Self, String> {
        let exporter = SpanExporter::builder().with_tonic().with_channel(collector).build();
        let mut batches =
            BatchSpanProcessor::builder(exporter.map_err(|it| it.to_string())?).build();
        batches.set_resource(&Resource::builder().with_service_name(service).build());
        Ok(Self(Arc::new(batches)))
    }

    /// Blocks until what is left has been sent.
    pub fn finish(&self) {
        let _ = self.0.shutdown_with_timeout(PATIENCE);
    }

    pub(crate) fn send(&self, Open { name, mut fields, trace, parent, began }: Open) {
        let Some(Trace { id, span }) = trace else { return };
        let span_kind = match fields.take("otel.kind").as_deref() {
            Some("server") => SpanKind::Server,
            Some("client") => SpanKind::Client,
            Some("producer") => SpanKind::Producer,
            Some("consumer") => SpanKind::Consumer,
            _ => SpanKind::Internal,
        };
        let error = fields.0.get("error.type").and_then(Value::as_str);
        let status = error.map_or(Status::Unset, |it| Status::error(it.to_owned()));
        let (flags, state) = (TraceFlags::SAMPLED, TraceState::NONE);
        self.0.on_end(SpanData {
            span_context: SpanContext::new(id.as_u128().into(), span.into(), flags, false, state),
            parent_span_id: parent.map_or(0, |it| it.span).into(),
            parent_span_is_remote: matches!(span_kind, SpanKind::Server | SpanKind::Consumer),
            span_kind,
            name: fields.take("otel.name").map_or(name.into(), Into::into),
            start_time: began,
            end_time: SystemTime::now(),
            attributes: fields.0.into_iter().map(attribute).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status,
            instrumentation_scope: InstrumentationScope::builder("lathe").build(),
        });
    }
}

fn attribute((name, value): (String, Value)) -> KeyValue {
    match value {
        Value::String(text) => KeyValue::new(name, text),
        number => KeyValue::new(name, number.as_i64().unwrap_or(i64::MAX)),
    }
}

impl Spans {
    pub fn new(exporter: Option<Exporter>) -> Self {
        let send = move |span| {
            if let Some(exporter) = &exporter {
                exporter.send(span);
            }
        };
        Self { on_close: Box::new(send) }
    }
}
