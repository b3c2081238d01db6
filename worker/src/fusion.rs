//! One seat's step in a fusion: its turns with the tools, its answer, and at most one repair.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use lathe_domain::{
    digest::sha256,
    model::{
        adaptation::Adaptation,
        call::Request,
        reply::Reply,
        tool::{ToolCall, ToolResult, Turn},
    },
    run::{Cause, Reason},
    text::clip,
};
use lathe_workflows::{
    fusion::{
        Rejection, Step, names, tools,
        tools::MIN_RESULT_BYTES,
        window::{BYTES_A_TOKEN, forecast},
    },
    workflow::artifact::Artifact,
};
use serde_json::{Value, json};

use crate::attempt::{Answered, Attempt, StepError};

/// The part of a slot's window that is kept free for what surrounds a tool's result.
const FRAMING_BYTES: u64 = 512;

struct SeatStep<'a> {
    attempt: &'a Attempt<'a>,
    step: &'a Step,
    /// How often the seat has been asked, and how many calls the latest asking has taken.
    askings: u32,
    turns: u32,
    /// In the conversation under way.
    has_spoken: bool,
}

/// Returns the text to pass on.
pub async fn sit(attempt: &Attempt<'_>, step: &Step) -> Result<String, StepError> {
    let takes_tools = !attempt.model.adaptations.has(Adaptation::NoTools);
    let step = if takes_tools { step } else { &step.without_tools() };
    let mut seat_step = SeatStep { attempt, step, askings: 0, turns: 0, has_spoken: false };
    // Each resume after a failure earns one more conversation. The earlier ones replay for free.
    let conversations = async {
        let mut result = seat_step.converse().await?;
        for _ in 0..attempt.retries + step.retries {
            if result.is_err() {
                result = seat_step.converse().await?;
            }
        }
        Ok(result?)
    };
    let seconds = step.rules.timeout_seconds;
    let mut conversations = std::pin::pin!(conversations);
    let deadline = Duration::from_secs(seconds.into());
    if let Ok(result) = tokio::time::timeout(deadline, &mut conversations).await {
        return result;
    }
    // Aborted, not dropped, so that the call in flight is booked.
    attempt.hold.permission.abort(Duration::ZERO);
    conversations.await.map_err(|error| match error {
        StepError::Released => {
            let (model, remedy) = (
                &attempt.model.name,
                "resume to try again, or raise fusion.timeout_seconds, which starts anew",
            );
            let message = format!("{model} was not done in {seconds} s; {remedy}");
            Cause::new(Reason::CallFailed, message).into()
        }
        other => other,
    })
}

impl SeatStep<'_> {
    /// The inner error comes of what the model has said, so asking anew may cure it.
    async fn converse(&mut self) -> Result<Result<String, Cause>, StepError> {
        self.has_spoken = false;
        match self.answer().await {
            Err(StepError::Failed(
                cause @ Cause { reason: Reason::WindowExceeded | Reason::CallFailed, .. },
            )) if self.has_spoken => Ok(Err(cause)),
            other => other,
        }
    }

    async fn answer(&mut self) -> Result<Result<String, Cause>, StepError> {
        let (turns, mut reply) = self.inspect().await?;
        let mut step = Cow::Borrowed(self.step);
        let is_unread = reply.flaw.is_none() && step.is_unread(&turns);
        if is_unread && !step.is_review() {
            let warning = format!("{} answered without reading any evidence.", step.seat());
            self.keep("tools.json", &json!([]), Some(warning)).await?;
        } else if is_unread {
            // A review of unread evidence is made up, whether or not it finds anything.
            let warning = format!("{} read no evidence, and so was sent all of it.", step.seat());
            self.keep("errors.json", &json!(["no evidence was read"]), Some(warning)).await?;
            step = Cow::Owned(step.without_tools());
            let request = step.opening();
            self.begin(&request).await?;
            reply = self.ask(&request).await?;
        }
        let errors = match step.read(&reply) {
            Ok(text) => return Ok(Ok(text)),
            Err(Rejection::Unusable(cause)) => return Ok(Err(cause)),
            Err(Rejection::Invalid(errors)) => errors,
        };
        let (seat, listed) = (step.seat(), clip(&errors.join("; "), 300));
        let warning =
            format!("{seat} gave an invalid reply, which was sent back for repair: {listed}");
        self.keep("errors.json", &json!(errors), Some(warning)).await?;

        let repair = step.repair(&turns, &reply, &errors);
        self.begin(&repair).await?;
        Ok(match step.read(&self.ask(&repair).await?) {
            Ok(text) => Ok(text),
            Err(Rejection::Unusable(cause)) => Err(cause),
            Err(Rejection::Invalid(errors)) => {
                self.keep("errors.json", &json!(errors), None).await?;
                Err(step.still_invalid(&errors))
            }
        })
    }

    /// Asks until the model answers. At any limit the tools are withdrawn, so that it must.
    async fn inspect(&mut self) -> Result<(Vec<Turn>, Reply), StepError> {
        let (step, mut request) = (self.step, self.step.opening());
        self.begin(&request).await?;
        let mut used = 0;
        loop {
            let reply = self.ask(&request).await?;
            if reply.tool_calls.is_empty() || step.evidence.is_empty() {
                return Ok((request.tooling.turns, reply));
            }

            let (mut log, said, verbatim) = (Vec::new(), reply.text, reply.verbatim);
            request.tooling.turns.push(Turn { said, verbatim, uses: Vec::new() });
            for call in reply.tool_calls {
                let Some(room) = self.room(&request, used) else { break };
                let started = Instant::now();
                let result = tools::call(&step.evidence, &call, room);
                used += 1;
                log.push(log_entry(used, &call, &result, started.elapsed()));
                if let Some(turn) = request.tooling.turns.last_mut() {
                    turn.uses.push((call, result));
                }
            }
            self.keep(&format!("tools-{:02}.json", self.turns), &log.into(), None).await?;

            if self.turns + 1 >= step.rules.max_model_calls || self.room(&request, used).is_none() {
                let reply = self.ask(&step.closing(&request.tooling.turns)).await?;
                return Ok((request.tooling.turns, reply));
            }
        }
    }

    /// How large the next tool's result may be, if there may be one.
    fn room(&self, request: &Request, used: u32) -> Option<usize> {
        let Step { allowance, rules, .. } = self.step;
        let in_window = allowance.allowed_input.map_or(u64::MAX, |allowed| {
            (allowed.saturating_sub(forecast(request)) * BYTES_A_TOKEN)
                .saturating_sub(FRAMING_BYTES)
        });
        let room = in_window.min(rules.max_tool_result_bytes.into());
        (used < rules.max_tool_calls && room >= MIN_RESULT_BYTES.into()).then_some(room as usize)
    }

    async fn begin(&mut self, request: &Request) -> Result<(), StepError> {
        (self.askings, self.turns) = (self.askings + 1, 0);
        let prompt = Artifact::json(self.path(names::PROMPT), &prompt(request));
        Ok(self.attempt.keep(prompt, None).await?)
    }

    /// The reply is kept before anything looks at it.
    async fn ask(&mut self, request: &Request) -> Result<Reply, StepError> {
        let Self { attempt, step, .. } = *self;
        let forecast = forecast(request);
        step.allowance.check(forecast).map_err(|it| Cause::new(Reason::WindowExceeded, it))?;
        self.turns += 1;
        let key = format!("{}/{}.{}", attempt.key, self.askings, self.turns);
        let Answered { call, reply, tokens, .. } = attempt.ask(key, request).await?;
        self.has_spoken = true;

        let response = json!({"call": call, "reply": reply, "tokens": tokens});
        self.keep(&format!("response-{:02}.json", self.turns), &response, None).await?;
        if (self.askings, self.turns) == (1, 1) && !tokens.estimated && tokens.input > forecast {
            self.note_violation(request, forecast, tokens.input).await;
        }
        Ok(reply)
    }

    /// Records that a forecast was passed. That only warns, so the step goes on even if that cannot
    /// be stored.
    async fn note_violation(&self, request: &Request, forecast: u64, billed: u64) {
        let (seat, model) = (self.step.seat(), &self.attempt.model.name);
        let violation = json!({
            "step": seat,
            "model": model,
            "forecast_tokens": forecast,
            "billed_tokens": billed,
            "prompt_sha256": Artifact::json("", &prompt(request)).sha256(),
        });
        let warning = format!(
            "{model} billed {billed} input tokens for {seat}, where at most {forecast} were \
             forecast, so a prompt that seems to fit its window may not."
        );
        if self.keep("calibration.json", &violation, Some(warning.clone())).await.is_err() {
            tracing::warn!("{warning}");
        }
    }

    async fn keep(
        &self,
        file: &str,
        value: &Value,
        warning: Option<String>,
    ) -> Result<(), StepError> {
        Ok(self.attempt.keep(Artifact::json(self.path(file), value), warning).await?)
    }

    fn path(&self, file: &str) -> String {
        format!("{}/attempt-{}/{file}", self.step.seat(), self.askings)
    }
}

fn prompt(request: &Request) -> Value {
    let messages =
        request.messages.iter().map(|it| json!({"role": it.role, "content": it.content}));
    let (messages, tools) = (Value::from_iter(messages), &request.tooling.offered);
    json!({"messages": messages, "schema": request.schema, "tools": tools})
}

/// A line for the log of tool calls. It shows what was asked and answered, without holding either.
fn log_entry(ordinal: u32, call: &ToolCall, result: &ToolResult, took: Duration) -> Value {
    let (Ok(text) | Err(text)) = result;
    json!({
        "ordinal": ordinal,
        "tool": clip(&call.name, 64),
        "status": if result.is_ok() { "ok" } else { "error" },
        "duration_ms": took.as_secs_f64() * 1e3,
        "arguments_bytes": call.arguments.len(),
        "arguments_sha256": sha256(&call.arguments),
        "result_bytes": text.len(),
        "result_sha256": sha256(text),
    })
}
