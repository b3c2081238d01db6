//! Log lines as flat JSON objects, each with the ids of all the work that it is part of.

use std::fmt;

use serde_json::Value;
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::Writer,
        time::{FormatTime, SystemTime},
    },
    registry::LookupSpan,
};

use crate::spans::{Fields, Open};

/// What a line inherits from the spans around it.
const IDS: [&str; 4] = ["root", "run", "task", "call"];

pub struct Json;

impl<S, N> FormatEvent<S, N> for Json
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        cx: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut line, mut time) = (Fields::default(), String::new());
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        line.0.insert("time".into(), time.into());
        line.0.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());
        event.record(&mut line);
        for span in cx.event_scope().into_iter().flatten() {
            let extensions = span.extensions();
            let Some(Open { fields, trace, .. }) = extensions.get() else { continue };
            let ids = IDS.into_iter().filter_map(|id| Some((id, fields.0.get(id)?.clone())));
            let trace = trace.map(|it| ("trace_id", it.id.simple().to_string().into()));
            for (name, value) in ids.chain(trace) {
                line.0.entry(name).or_insert(value);
            }
        }
        writeln!(out, "{}", Value::Object(line.0))
    }
}
