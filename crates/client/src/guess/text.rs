//! Writing a guess down as a job file.

use std::path::{Path, PathBuf};

use lathe_domain::{
    dataset::chat,
    model::catalog::{LARGE, SMALL, Suggestion},
    prompt::template::{Template, placeholder},
};
use minijinja::{Environment, context};
use serde_json::Value;

use super::Request;
use crate::{
    error::{Error, Result},
    job_file::read_text,
};

const TEMPLATE: &str = include_str!("job.toml.jinja");

/// The lines under each table.
pub struct Tables {
    pub dataset: String,
    pub expected: Value,
    pub prompt: String,
    pub output: &'static str,
}

pub fn line(key: &str, value: impl Into<Value>) -> String {
    format!("{key} = {}\n", value.into())
}

pub fn path_line(key: &str, path: &Path, job: &Path) -> String {
    line(key, relative(path, job).to_string_lossy())
}

/// The lines of a prompt with this instruction. A conversation needs no text after it.
pub fn prompt(instruction: &str, inputs: &[String], has_history: bool) -> String {
    let fields = inputs.iter().map(|name| match inputs.len() {
        1 => placeholder(name),
        _ => format!("{}: {}", name.rsplit('.').next().unwrap_or(name), placeholder(name)),
    });
    match (Vec::from_iter(fields).join("\n"), has_history) {
        (fields, true) if fields.is_empty() => line("system", instruction),
        (fields, true) => line("system", format!("{instruction}\n\n{fields}")),
        (fields, false) => line("text", format!("{instruction}\n\n{fields}")),
    }
}

/// The lines for a prompt that the user has in a file. The job names the file if that can be sent
/// as it is, and else holds its text with the placeholders that it lacks.
pub fn own_prompt(path: &Path, job: &Path, inputs: &[String], has_history: bool) -> Result<String> {
    let mut text = read_text(path).map_err(Error::input)?;
    let has_placeholder = |text: &str| Template(text.into()).placeholders().next().is_some();
    let json: Value = text.parse().unwrap_or_default();
    if let Some(messages) = chat::messages(json.get("messages").unwrap_or(&json)) {
        match &messages[..] {
            [only] if !has_placeholder(&chat::text(only)) => text = chat::text(only),
            _ => return Ok(path_line("messages_file", path, job)),
        }
    } else if has_placeholder(&text) || has_history && inputs.is_empty() {
        return Ok(path_line(if has_history { "system_file" } else { "file" }, path, job));
    }
    // Python's format strings have single braces.
    let doubled = inputs.iter().fold(text.trim().to_owned(), |text, name| {
        text.replace(&format!("{{{name}}}"), &placeholder(name))
    });
    Ok(if has_placeholder(&doubled) && !has_history {
        line("text", doubled)
    } else {
        prompt(text.trim(), inputs, has_history)
    })
}

pub fn job(
    Request { data, out, .. }: &Request,
    Tables { dataset, expected, prompt, output }: Tables,
) -> Result<String> {
    let quoted = |text: &str| Value::from(text).to_string();
    let model = |model: &Suggestion| {
        let [input_price, output_price] =
            [model.input_price, model.output_price].map(|price| format!("{price:.2}"));
        context! { name => quoted(model.name), input_price, output_price }
    };
    let values = context! {
        name => quoted(&data.file_stem().unwrap_or_default().to_string_lossy()),
        path => quoted(&relative(data, out).to_string_lossy()),
        dataset,
        expected => expected.to_string(),
        prompt => readable(&prompt)?,
        output,
        small => model(&SMALL),
        large => model(&LARGE),
    };
    Ok(Environment::new().render_str(TEMPLATE, values).map_err(Error::other)? + "\n")
}

/// The same lines, with each text of several lines written as such.
fn readable(lines: &str) -> Result<String> {
    let mut table: toml_edit::DocumentMut = lines.parse().map_err(Error::other)?;
    table
        .iter_mut()
        .for_each(|(_, item)| *item = toml_edit::value(item.as_str().unwrap_or_default()));
    Ok(table.to_string())
}

/// A path as seen from the job file's folder.
fn relative(data: &Path, job: &Path) -> PathBuf {
    let Some(folder) = job.parent().filter(|folder| !folder.as_os_str().is_empty()) else {
        return data.into();
    };
    match (data.canonicalize(), folder.canonicalize()) {
        (Ok(data), Ok(folder)) => data.strip_prefix(folder).unwrap_or(&data).into(),
        _ => data.into(),
    }
}
