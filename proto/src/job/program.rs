//! An agent or a judge that is the user's own code.

use lathe_domain::{
    invalid::Invalid,
    model::{
        Model,
        program::{ExpectUsage, Program},
        provider::http_url,
    },
    money::billionths,
    text::clip,
};

use super::model::model;
use crate::{schema::checked, v1, word::Word};

pub const JUDGE_SECONDS: u32 = 120;
const AGENT_SECONDS: u32 = 600;
const MAX_COMMAND_BYTES: usize = 100_000;

pub fn agent(mut spec: v1::Program) -> Result<Model, Invalid> {
    spec.timeout_seconds.get_or_insert(AGENT_SECONDS);
    program(spec, ExpectUsage::Warn, true)
}

/// An agent that calls `model` through the proxy. What it spends is known, so it need not say.
pub fn proxied_agent(mut spec: v1::Program, model: &Model) -> Result<Model, Invalid> {
    if spec.url.is_some() {
        let message = "only a command can reach the proxy for [model]; remove that table, and \
                       name the model that rewrites in [optimizer]";
        return Err(Invalid::new("url", message));
    } else if spec.max_call_cost.replace(0.0).is_some_and(|cost| cost > 0.0) {
        return Err(Invalid::new(
            "max_call_cost",
            "its calls to [model] are metered one by one; remove this",
        ));
    }
    spec.timeout_seconds.get_or_insert(AGENT_SECONDS);
    let mut agent = program(spec, ExpectUsage::Off, true)?;
    agent.program.iter_mut().for_each(|program| program.model = Some(model.digest()));
    Ok(agent)
}

/// One that names no price is taken for plain code, which costs nothing.
pub fn judge(mut spec: v1::Program) -> Result<Model, Invalid> {
    spec.timeout_seconds.get_or_insert(JUDGE_SECONDS);
    let is_free = spec.input_price.or(spec.output_price).is_none();
    spec.max_call_cost = spec.max_call_cost.or(is_free.then_some(0.0));
    program(spec, ExpectUsage::Off, false)
}

fn program(
    spec: v1::Program,
    usual: ExpectUsage,
    must_wrap_output: bool,
) -> Result<Model, Invalid> {
    let spec = checked(&spec)?;
    let url = address(&spec)?;
    let revision = spec.revision.ok_or_else(|| {
        let message = "give one, such as \"1\", and change it whenever code changes that the command \
                       does not name; stored results are reused until then";
        Invalid::new("revision", message)
    })?;
    let expect_usage = v1::ExpectUsage::read("expect_usage", spec.expect_usage)?.unwrap_or(usual);
    let max_call = spec.max_call_cost.map(billionths);

    // It shares a model's limits and headers, and so their checks.
    let mut model = model(v1::Model {
        name: Some(clip(url.as_ref().unwrap_or(&spec.command.join(" ")), 80)),
        timeout_seconds: spec.timeout_seconds,
        concurrency: spec.concurrency,
        rpm: spec.rpm,
        retries: spec.retries,
        input_price: spec.input_price,
        output_price: spec.output_price,
        api_key_env: spec.api_key_env.clone(),
        headers: spec.headers,
        headers_env: spec.headers_env,
        ..Default::default()
    })?;
    model.url = url.unwrap_or_default();
    model.program = Some(Program {
        command: spec.command,
        revision,
        files: spec.files,
        expect_usage,
        must_wrap_output,
        is_persistent: spec.persistent,
        model: None,
    });
    model.deadline_is_final = true;
    model.settings.api_key_env = spec.api_key_env;
    model.settings.prices.max_call = max_call;
    model.settings.directory = spec.directory;
    Ok(model)
}

/// The URL, or none for a command.
fn address(spec: &v1::Program) -> Result<Option<String>, Invalid> {
    let is_for_a_url =
        spec.api_key_env.is_some() || !spec.headers.is_empty() || !spec.headers_env.is_empty();
    let message = match (&spec.url, spec.command.first()) {
        (Some(_), None) if spec.persistent => {
            return Err(Invalid::new("persistent", "this goes with a command; remove it"));
        }
        (Some(url), None) => {
            return Ok(Some(http_url(url).map_err(|it| Invalid::new("url", it))?.into()));
        }
        (Some(_), Some(_)) => "give either this or \"url\", not both",
        (None, None) => "give a command, like [\"python3\", \"agent.py\"], or a url",
        (None, Some(executable)) if executable.trim().is_empty() => "name the executable first",
        _ if is_for_a_url => "a command reads its own environment; remove api_key_env and headers",
        _ if spec.command.iter().any(|argument| argument.contains('\0')) => {
            "remove the NUL from it"
        }
        _ if spec.command.iter().map(String::len).sum::<usize>() > MAX_COMMAND_BYTES => {
            "this is over 100,000 bytes; put the code in a file"
        }
        _ => return Ok(None),
    };
    Err(Invalid::new("command", message))
}
