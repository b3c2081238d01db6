//! Having a version answer every row of a file, and writing the rows out with their answers.

mod formats;

use std::{io, ops::ControlFlow, path::PathBuf};

use futures::TryStreamExt;
use lathe_domain::{dataset::Row, text::clip};
use lathe_ingest::Options;
use lathe_proto::v1;
use serde_json::Value;
use tokio::task::spawn_blocking;

use self::formats::{Columns, Format};
use crate::{
    Client, Error, Notice, Notify, Result, disk, job_file::Overrides, pages, request_id,
    upload::Checked,
};

pub struct Application {
    pub request: v1::ApplyVersionRequest,
    input: Checked,
    out: PathBuf,
    format: Format,
    /// The input's.
    columns: Columns,
    /// The names of the two columns that are added.
    added: [String; 2],
    /// Its decisions may be objects or lists.
    is_structured: bool,
}

impl Application {
    /// Checks all that could keep the answers from being written, and stores the rows.
    pub async fn prepare(
        client: &Client,
        version: &v1::Version,
        [file, out]: [PathBuf; 2],
        overrides: Overrides,
        notify: Notify<'_>,
    ) -> Result<Self> {
        let format = Format::of(&out).ok_or_else(|| {
            Error::input("end the name in --out with .csv, .tsv, .jsonl, .xlsx or .parquet")
        })?;
        if out.canonicalize().is_ok_and(|out| file.canonicalize().is_ok_and(|file| file == out)) {
            return Err(Error::input("--out is the file of rows itself; name another"));
        }
        disk::check_writable(&out).map_err(|error| Error::input(disk::unwritable(&out, &error)))?;

        let Overrides { access, budget, mut tags, layout } = overrides;
        let mut options =
            Options { layout, columns: version.variables.clone(), ..Options::default() };
        options.image_cache.columns.clone_from(&version.images);
        tags.entry("file".into())
            .or_insert(clip(&file.file_name().unwrap_or_default().to_string_lossy(), 190));
        let input = Checked::new(file, options, notify).await?;
        let mut columns = Columns::default();
        each_row(&input, |row| {
            columns.note(&row);
            Ok(())
        })
        .map_err(Error::input)?;
        format.check_room(input.rows, &columns).map_err(Error::input)?;
        let added = ["prediction", "error"].map(|usual| {
            let name = columns.unused(usual);
            if name != usual {
                notify(Notice::Note(format!(
                    "The file has a column \"{usual}\" already, so the new one is \"{name}\"."
                )));
            }
            name
        });
        input.upload(client).await?;

        let (access, budget, dataset) = (Some(access), Some(budget), input.id.clone());
        let request = v1::ApplyVersionRequest {
            version: version.id.clone(),
            dataset,
            access,
            budget,
            tags,
            fresh: false,
            request_id: request_id(),
        };
        let is_structured = version.output_schema.is_some() || version.tools.is_some();
        Ok(Self { request, input, out, format, columns, added, is_structured })
    }

    /// Returns how many rows have an error in place of an answer.
    pub async fn write(mut self, client: &Client, run: &str) -> Result<usize> {
        let request =
            v1::ListCellsRequest { run: run.into(), page_size: 1000, ..Default::default() };
        let (mut answers, mut pages) = (Vec::new(), pages!(client, list_cells, request));
        while let Some(page) = pages.try_next().await? {
            answers.extend(page.cells.into_iter().map(|cell| self.answer(cell)));
        }
        let errors = answers.iter().filter(|[_, error]| !error.is_null()).count();
        let Checked { path, options, id, .. } = &self.input;
        if Checked::new(path.clone(), options.clone(), &|_| {}).await?.id != *id {
            return Err(Error::input(format!(
                "{} changed while it was answered; give the command again, which pays only for \
                 new rows",
                path.display()
            )));
        }

        let write = move || {
            self.added.iter().for_each(|name| self.columns.add_text(name));
            let written = disk::write_with(&self.out, |file| {
                let mut table =
                    self.format.begin(file, &self.columns, Format::of(&self.input.path))?;
                let mut answers = answers.into_iter();
                each_row(&self.input, |mut row| {
                    row.extend(self.added.iter().cloned().zip(answers.next().unwrap_or_default()));
                    table.push(row)
                })?;
                table.finish()
            });
            written.map_err(|error| Error::other(disk::unwritable(&self.out, &error)))
        };
        spawn_blocking(write).await.map_err(Error::other)?.map(|()| errors)
    }

    fn answer(&self, cell: v1::Cell) -> [Value; 2] {
        let structure = |text: &str| {
            text.parse::<Value>()
                .ok()
                .filter(|it| self.is_structured && (it.is_object() || it.is_array()))
        };
        match cell.cause {
            Some(cause) => [Value::Null, cause.into()],
            None => [
                cell.decision.map(|text| structure(&text).unwrap_or(text.into())).into(),
                Value::Null,
            ],
        }
    }
}

fn each_row(input: &Checked, mut take: impl FnMut(Row) -> io::Result<()>) -> io::Result<()> {
    let mut result = Ok(());
    let take = |row| {
        result = take(row);
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    lathe_ingest::read_verbatim(&input.path, &input.options, take).map_err(io::Error::other)?;
    result
}
