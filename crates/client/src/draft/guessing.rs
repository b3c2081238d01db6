//! A first draft, guessed from rows as `lathe init` guesses a job file.

use std::{fs::File, io::Write, path::Path};

use futures::TryStreamExt;
use lathe_domain::run::Kind;
use lathe_ingest::Options;
use lathe_proto::v1;
use tokio::task::block_in_place;

use super::Draft;
use crate::{
    Client, Error, Notice, Notify, Result,
    guess::{Request, guess},
    job_file::{self, JobFile},
    pages,
    prepare::Prepared,
    upload::Checked,
};

/// The keys that follow from which columns are read and expected.
const GUESSED: [&str; 6] = [
    "dataset.expected",
    "dataset.inputs",
    "dataset.history",
    "dataset.tools",
    "dataset.classes",
    "dataset.list_separator",
];

impl Draft {
    /// Stores a file's rows exactly as a run of the guessed job would, so that both are one run.
    /// `hints` are as `lathe init` takes them. Returns the columns that the model reads, or none if
    /// the rows could be read but not made sense of.
    pub async fn guess_file(
        client: &Client,
        data: &Path,
        hints: &[String],
        notify: Notify<'_>,
    ) -> Result<(Self, Vec<String>)> {
        let (out, given) = (&data.with_file_name("lathe.toml"), job_file::hints(hints)?);
        JobFile::confined(format!("[dataset]\n{}", given.layout_lines))?;
        let request = Request { data, out, prompt: None, tools: None, overrides: hints };
        let (mut draft, inputs) = match block_in_place(|| guess(&request, notify)) {
            Ok(guess) => {
                // The guess quotes the hints and the file, so it is trusted no more than they are.
                let mut guessed = Self::parse(Default::default(), &guess.text)?;
                guessed.take("dataset.path");
                let (mut file, job, mut files) = JobFile::confined(guessed.keys.to_string())?;
                (file.path, files.main) = (out.clone(), Some(data.into()));
                let mut prepared =
                    Prepared::check(Kind::Experiment, (file, job, files), &|_| {}).await?;
                prepared.upload(client).await?;
                (Self::of(&prepared.job), guess.inputs)
            }
            Err(why) => {
                let options = Options { layout: given.layout, ..Options::default() };
                let rows = Checked::new(data.into(), options, &|_| {}).await?;
                rows.upload(client).await?;
                let cause = why.message.split("; give --").next().unwrap_or_default();
                notify(Notice::Warning(cause.into()));
                let mut draft = Self { datasets: [Some(rows.id), None, None], ..Self::default() };
                draft.set("name", &*data.file_stem().unwrap_or_default().to_string_lossy())?;
                (draft, Vec::new())
            }
        };
        // They change nothing once the rows are stored, but a job file needs them.
        for (key, value) in Self::parse(Default::default(), &given.layout_lines)?.keys.iter() {
            value.as_value().iter().try_for_each(|&it| draft.set(&format!("dataset.{key}"), it))?;
        }
        Ok((draft, inputs))
    }

    /// Guesses anew for these columns, which are guessed too if they are empty. That replaces the
    /// prompt unless it is the user's own, and the output if other answers are expected. Returns the
    /// columns that the model reads.
    pub async fn guess_again(
        &mut self,
        client: &Client,
        (expected, inputs): (&str, &[String]),
        has_own_prompt: bool,
        notify: Notify<'_>,
    ) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().map_err(Error::other)?;
        let data = folder.path().join("rows.jsonl");
        download(client, self.datasets[0].clone().unwrap_or_default(), &data).await?;

        let mut hints = Vec::new();
        hints.extend(
            (!expected.is_empty())
                .then(|| format!("dataset.expected={}", toml_edit::Value::from(expected))),
        );
        hints.extend(
            (!inputs.is_empty())
                .then(|| format!("dataset.inputs={}", toml_edit::Value::from_iter(inputs))),
        );
        let within = format!("{}: ", data.display());
        let unplaced = |notice| match notice {
            Notice::Warning(text) => notify(Notice::Warning(text.replace(&within, ""))),
            Notice::Note(text) => notify(Notice::Note(text.replace(&within, ""))),
        };
        let (mut new, inputs) = Self::guess_file(client, &data, &hints, &unplaced).await?;
        if inputs.is_empty() {
            return Ok(inputs);
        }

        let [before, after] = [&*self, &new].map(|it| it.get("dataset.expected")?.as_str());
        if before != after {
            self.take("dataset.label_names");
            self.keys.remove("output");
        }
        if !has_own_prompt {
            self.keys.remove("prompt");
        }
        for key in GUESSED {
            self.take(key);
            new.take(key).map(|value| self.set(key, value)).transpose()?;
        }
        for (key, item) in new.keys.iter() {
            self.keys.entry(key).or_insert(item.clone());
        }
        self.datasets[0] = new.datasets[0].take();
        Ok(inputs)
    }
}

async fn download(client: &Client, dataset: String, path: &Path) -> Result<()> {
    let mut file = File::create(path).map_err(Error::other)?;
    let request = v1::ListRowsRequest { dataset, page_size: 1000, ..Default::default() };
    let mut pages = pages!(client, list_rows, request);
    while let Some(page) = pages.try_next().await? {
        writeln!(file, "{}", page.rows.join("\n")).map_err(Error::other)?;
    }
    Ok(())
}
