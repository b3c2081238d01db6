//! Calling the user's own code: JSON to its standard input or in a POST, and JSON back.

use std::time::Instant;

use lathe_domain::{
    digest::Digest,
    model::{
        call::{Request, Tokens},
        program::{ExpectUsage, Program},
        reply::Reply,
        trace::Trace,
    },
    money::billionths,
    text::{clip, shown, without_half_characters},
};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::{
    Answer, Endpoint,
    fault::{Fault, Kind},
    process,
    process::Resident,
};

/// In dollars. What is reported beyond it counts as not reported.
const MAX_COST: f64 = 1e6;

impl Endpoint {
    /// The cell's id names all that the program is sent, so it can serve as an idempotency key.
    pub(crate) fn program_input(&self, request: &Request, payload: &Value) -> String {
        let mut input = payload.clone();
        input["cell"] = json!(request.fingerprint(&self.model));
        if let Some(proxy) = &request.proxy {
            input["model"] = Value::clone(proxy);
        }
        format!("{input}\n")
    }

    pub(crate) async fn run_program(
        &self,
        request: &Request,
        input: &str,
    ) -> Result<Answer, Fault> {
        let program = self.model.program.as_ref();
        let program =
            program.ok_or_else(|| Fault::new(Kind::Configuration, "it has no address"))?;
        let started = Instant::now();
        let output = match &self.server {
            Some(server) => match server.post(input, self.timeout()).await? {
                response if response.is_success() => response.body,
                response => return Err(as_a_programs(Fault::of_response(&response, input))),
            },
            None => self.run_command(program, request, input).await?,
        };
        let latency = started.elapsed();

        let redact = |answer: &mut Value| self.credentials.redact_reply(answer, input);
        let (reply, usage) = read(&output, program.must_wrap_output, redact).map_err(rejected)?;
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        let tokens = Tokens {
            input: count("input_tokens"),
            output: count("output_tokens"),
            ..Tokens::default()
        };
        let tokens = Some(tokens).filter(Tokens::is_believable).unwrap_or_default();
        let cost =
            usage["cost_usd"].as_f64().filter(|it| (0.0..=MAX_COST).contains(it)).map(billionths);
        match program.expect_usage {
            _ if cost.is_some() || tokens != Tokens::default() => {}
            ExpectUsage::Off => {}
            ExpectUsage::Warn => {
                self.warn("reports no usage; add it to the answer, or set expect_usage = \"off\"")
            }
            ExpectUsage::Assert => {
                return Err(rejected("it reported no usage, which expect_usage demands"));
            }
        }
        Ok(Answer { reply, tokens, cost, latency })
    }

    async fn run_command(
        &self,
        program: &Program,
        request: &Request,
        input: &str,
    ) -> Result<Vec<u8>, Fault> {
        let directory = self.model.settings.directory.as_deref();
        let mut command = process::command(&program.command, directory);
        let environment = self.credentials.environment.iter();
        command.env_clear().envs(environment.map(|(name, value)| (name, value.expose_secret())));
        let fault = |error: process::Error| match error {
            process::Error::Start(_) => Fault::new(Kind::Configuration, error.to_string()),
            process::Error::Deadline => Fault::timed_out(self.timeout()),
            _ => rejected(error.to_string()),
        };
        let Some(residents) = &self.residents else {
            return process::run(command, input.as_bytes(), self.timeout()).await.map_err(fault);
        };

        let key = Digest::of(&(program, directory)).uuid();
        let mut resident =
            residents.take(key).map_or_else(|| Resident::start(command), Ok).map_err(fault)?;
        let line = resident.ask(input.as_bytes(), self.timeout()).await.map_err(fault)?;
        // One stray line would otherwise give each later row the answer of the row before.
        let line = String::from_utf8_lossy(&line).into_owned();
        let answer: Value = without_half_characters(&line).parse().unwrap_or_default();
        if answer["cell"] != json!(request.fingerprint(&self.model)) {
            return Err(rejected(format!(
                "its line is no JSON object with the request's \"cell\"; print all else to \
                 standard error: {}",
                clip(line.trim(), 4_000)
            )));
        }
        residents.put_back(key, resident);
        Ok(line.into_bytes())
    }
}

fn rejected(message: impl Into<String>) -> Fault {
    Fault::new(Kind::Rejected, message)
}

/// A program's error is never a score, and its 503 is as likely to be a crash on this row.
fn as_a_programs(fault: Fault) -> Fault {
    match fault.kind {
        Kind::Flawed(_) => Fault { kind: Kind::Rejected, ..fault },
        Kind::Overloaded => Fault { kind: Kind::Transient, is_uncertain: true, ..fault },
        _ => fault,
    }
}

/// The reply and the usage. Lines that a program prints before its answer are passed over.
fn read(
    output: &[u8],
    is_wrapped: bool,
    redact: impl Fn(&mut Value),
) -> Result<(Reply, Value), String> {
    let text = String::from_utf8_lossy(output);
    let text = without_half_characters(&text);
    let starts = text.match_indices("\n{").map(|(at, _)| at);
    let parse = |at: usize| serde_json::from_str::<Map<_, _>>(&text[at..]).ok();
    let refuse = |fault: &str| format!("its answer {fault}: {}", clip(text.trim(), 4_000));
    let mut answer = parse(0)
        .or_else(|| starts.filter_map(parse).next())
        .ok_or_else(|| refuse("is no JSON object"))?;
    answer.values_mut().for_each(redact);
    let usage = answer.remove("usage").unwrap_or_default();
    let trace = answer.get("trace").filter(|_| is_wrapped);
    let trace = Trace::read(trace.unwrap_or(&Value::Null)).map_err(refuse)?;
    let said = match answer.get("output") {
        _ if !is_wrapped => Value::Object(answer).to_string(),
        Some(output) => shown(output).into_owned(),
        None if let Some(error) = answer.get("error") => {
            return Err(format!("it failed: {}", shown(error)));
        }
        None => return Err(refuse("has no \"output\"")),
    };
    Ok((Reply { text: said, trace, ..Reply::default() }, usage))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_may_follow_other_lines_and_span_several() {
        let text =
            |output: &str| read(output.as_bytes(), true, |_| {}).map(|(reply, _)| reply.text);
        assert_eq!(text("loading\n{\"step\": 1}\n{\n \"output\": \"yes\"\n}\n").unwrap(), "yes");
        assert_eq!(text(r#"{"output": {"a": 1}}"#).unwrap(), r#"{"a":1}"#);
        assert!(text("yes").unwrap_err().contains("no JSON object: yes"));
        assert!(text(r#"{"answer": 1}"#).unwrap_err().contains("has no \"output\""));
    }
}
