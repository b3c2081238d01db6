//! The spans of tasks and calls. They hold ids, names and counts, and never what was said.

use lathe_domain::{id::CallId, model::Model, ticket::Ticket};
use lathe_llm::{CallError, Exchange};
use lathe_workflows::task::Assignment;
use tracing::{
    Instrument, Span,
    field::{Empty, display},
};

pub fn task(Ticket { task, attempt, kind, trace }: Ticket) -> Span {
    tracing::info_span!(
        "task",
        parent = %trace,
        otel.name = format!("task {kind}"),
        otel.kind = "consumer",
        %task,
        attempt,
        root = Empty,
        run = Empty,
    )
}

/// Only the claim tells whose task the current span's is.
pub fn claimed(Assignment { root, run, .. }: &Assignment) {
    Span::current().record("root", display(root)).record("run", display(run));
    tracing::debug!("a task is claimed");
}

/// From the wait for the limiter to the last attempt, in OpenTelemetry's words for model calls.
pub async fn call(id: CallId, model: &Model, call: impl Future<Output = Exchange>) -> Exchange {
    let span = tracing::info_span!(
        "call",
        otel.name = format!("chat {}", model.public_name()),
        otel.kind = "client",
        call = %id,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider.as_str(),
        gen_ai.request.model = model.public_name(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        "error.type" = Empty,
    );
    let exchange = call.instrument(span.clone()).await;
    match &exchange.result {
        Ok(answer) => span
            .record("gen_ai.usage.input_tokens", answer.tokens.input)
            .record("gen_ai.usage.output_tokens", answer.tokens.output),
        Err(CallError::Withdrawn | CallError::Dropped) => &span,
        Err(CallError::Flawed(..) | CallError::Rejected(_) | CallError::Failed(_)) => {
            span.record("error.type", "failed")
        }
        Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
            span.record("error.type", cause.reason.as_str())
        }
    };
    exchange
}
