//! Writing a search's winner back to the files that its job read.
//!
//! A file is unchanged if it still holds the baseline's text. Everything is checked before anything is
//! written, and a winner that the files could not hold in full is refused.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use lathe_domain::{
    dataset::chat,
    prompt::{
        components::{SYSTEM, WHOLE},
        template::{Template, literal},
    },
};
use lathe_proto::v1::{self, run::Details};
use serde_json::Value;

use super::no_result;
use crate::{Client, Error, Result, disk, job_file::read_prompt};

/// Returns the files that it changed. With `within`, no file outside that folder is touched.
pub async fn write_back(
    client: &Client,
    run: &v1::Run,
    within: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let Some(Details::Optimization(search)) = &run.details else {
        return Err(Error::input("--write takes the id of a `lathe run`"));
    };
    let result = run.result_version.as_ref().filter(|_| run.state() == v1::State::Completed);
    let (baseline, result) = search.baseline.as_ref().zip(result).ok_or_else(no_result)?;
    let (old, new) = (client.version(&baseline.version).await?, client.version(result).await?);
    ensure_texts_are_all(&old, &new)?;

    let mut contents = BTreeMap::<PathBuf, String>::new();
    for (key, before, after) in changes(&old, &new) {
        let in_messages =
            search.prompt_files.get("messages").filter(|_| !key.starts_with("components."));
        let path =
            PathBuf::from(in_messages.or(search.prompt_files.get(&key)).ok_or_else(|| {
                Error::input(format!(
                    "prompt.{key} has changed, and the job did not read it from a file; `--format \
                     version` prints it"
                ))
            })?);
        let refuse =
            |why: &str| Error::input(format!("{}: {why}. Nothing was written", path.display()));
        let on_disk = read_prompt(&path).map_err(Error::input)?;
        if within.is_some_and(|folder| !path.canonicalize().is_ok_and(|it| it.starts_with(folder)))
        {
            return Err(refuse(
                "a server names this file, which is outside the present folder; run this from the \
                 job's",
            ));
        }
        let is_either =
            |text: &str| [before, after].iter().any(|it| it.trim_end() == text.trim_end());
        let text = match in_messages {
            Some(_) => with_message(contents.get(&path).unwrap_or(&on_disk), &key, before, after),
            None if is_either(&on_disk) => Some(after.to_owned()),
            // A rubric is no template, so what looks like a placeholder in it was stored escaped.
            None => is_either(&literal(&on_disk)).then(|| Template(after.into()).prose()),
        };
        let text = text.ok_or_else(|| {
            refuse("it has changed since the job read it; undo that, or run the job again")
        })?;
        if in_messages.is_none() && contents.get(&path).is_some_and(|other| *other != text) {
            return Err(refuse(
                "two texts were read from it, and they now differ; give each a file",
            ));
        } else if text != on_disk {
            disk::check_writable(&path).map_err(|error| refuse(&disk::explain(&error)))?;
            contents.insert(path, text);
        }
    }
    for (path, text) in &contents {
        save(path, text).map_err(|error| {
            Error::input(format!("{}: {}", path.display(), disk::explain(&error)))
        })?;
    }
    Ok(contents.into_keys().collect())
}

fn ensure_texts_are_all(old: &v1::Version, new: &v1::Version) -> Result<()> {
    let others = [
        (old.retrieval != new.retrieval, "the examples that it retrieves"),
        (old.examples != new.examples, "its worked examples"),
        (old.output_schema != new.output_schema, "its response schema"),
        (old.model != new.model, "another model"),
    ];
    others.into_iter().find(|(differs, _)| *differs).map_or(Ok(()), |(_, part)| {
        Err(Error::input(format!(
            "the winner's score rests on {part}, which the job's files cannot hold; save it with \
             `--format bundle`, and name that in prompt.bundle"
        )))
    })
}

/// Each text that differs: its key under `[prompt]`, and what it was and is.
fn changes<'a>(old: &'a v1::Version, new: &'a v1::Version) -> Vec<(String, &'a str, &'a str)> {
    // A plain prompt lists one of its own messages as its component.
    let is_plain = |it: &v1::Version| match &Vec::from_iter(&it.components)[..] {
        [(name, text)] => {
            *name == WHOLE && **text == it.prompt || *name == SYSTEM && *text == it.system()
        }
        _ => false,
    };
    let mut texts =
        match is_plain(old) {
            true => vec![
                ("text".into(), &*old.prompt, &*new.prompt),
                ("system".into(), old.system(), new.system()),
            ],
            false => Vec::from_iter(old.components.iter().zip(new.components.values()).map(
                |((name, before), after)| (format!("components.{name}"), &**before, &**after),
            )),
        };
    texts.retain(|(_, before, after)| before != after);
    texts
}

/// A file of chat messages with its system message, or its last, replaced. Nothing if that has changed.
fn with_message(json: &str, key: &str, before: &str, after: &str) -> Option<String> {
    let mut whole: Value = json.parse().ok()?;
    let messages =
        if whole.is_array() { &mut whole } else { whole.get_mut("messages")? }.as_array_mut()?;
    let message = if key == "system" { messages.first_mut() } else { messages.last_mut() }?;
    let text = chat::text(message);
    if text == after {
        return Some(json.into());
    }
    message.as_object_mut().filter(|_| text == before)?.insert("content".into(), after.into());
    Some(format!("{whole:#}"))
}

/// With the line ends that the file has, so that a diff shows only the edit.
fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let line_end = if fs::read(path)?.contains(&b'\r') { "\r\n" } else { "\n" };
    disk::write(path, format!("{text}\n").replace('\n', line_end).as_bytes())
}
