//! The fields of each open span, and its place in a trace.
//!
//! A span continues the trace of the span around it. One that starts in a new process gives its
//! `parent` as a [`Trace`], and a run's first span gives `itself`. A span with none of these, like
//! a heartbeat's, is in no trace. `otel.name`, `otel.kind` and `error.type` are OpenTelemetry's.

use std::{fmt::Debug, time::SystemTime};

use lathe_domain::trace::Trace;
use serde_json::{Map, Value};
use tracing::{
    Span, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, Registry, layer::Context, registry::LookupSpan};

/// The layer that keeps them, and hands each closed span to `on_close`.
pub struct Spans {
    pub(crate) on_close: Box<dyn Fn(Open) + Send + Sync>,
}

pub(crate) struct Open {
    pub name: &'static str,
    pub fields: Fields,
    pub trace: Option<Trace>,
    pub parent: Option<Trace>,
    pub began: SystemTime,
}

#[derive(Default)]
pub(crate) struct Fields(pub Map<String, Value>);

/// What another process needs in order to go on from this span.
pub fn trace_of(span: &Span) -> Option<Trace> {
    span.with_subscriber(|(id, subscriber)| {
        subscriber.downcast_ref::<Registry>()?.span(id)?.extensions().get::<Open>()?.trace
    })?
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, S>) {
        let Some(span) = cx.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let mut given = |name| fields.take(name)?.parse::<Trace>().ok();
        let around = || span.parent()?.extensions().get::<Open>()?.trace;
        let (trace, parent) = match given("itself") {
            Some(itself) => (Some(itself), None),
            None => {
                let parent = given("parent").or_else(around);
                (parent.map(|it| Trace { span: fastrand::u64(1..), ..it }), parent)
            }
        };
        let open = Open { name: span.name(), fields, trace, parent, began: SystemTime::now() };
        span.extensions_mut().insert(open);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, S>) {
        if let Some(span) = cx.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<Open>()
        {
            values.record(&mut open.fields);
        }
    }

    fn on_close(&self, id: Id, cx: Context<'_, S>) {
        if let Some(span) = cx.span(&id)
            && let Some(open) = span.extensions_mut().remove::<Open>()
        {
            (self.on_close)(open);
        }
    }
}

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.shift_remove(name)?.as_str().map(String::from)
    }

    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().into(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }
}
