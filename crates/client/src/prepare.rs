//! From a job file to a job that the control plane can take: its files read, checked and uploaded.

use std::path::{Path, PathBuf};

use lathe_domain::{
    id::DatasetId,
    invalid::{Invalid, listed},
    run::Kind,
};
use lathe_ingest::{Layout, Options};
use lathe_proto::{v1, v1::prompt_spec::Source};
use lathe_workflows::{
    design::DEFAULT_EXPECTED,
    job::{Job, Start},
};
use uuid::Uuid;

use crate::{
    Client, Error, Notice, Notify, Result, bundle,
    job_file::{Files, JobFile},
    seen_file,
    upload::Checked,
};

pub struct Prepared {
    pub file: JobFile,
    /// With its datasets' ids.
    pub job: v1::Job,
    /// The job as a server will read it.
    pub checked: Job,
    pub(crate) datasets: Vec<Checked>,
    /// The file of `prompt.bundle`.
    bundle: Option<PathBuf>,
}

impl Prepared {
    /// Checks all that can be checked without a server, the quickest first.
    pub async fn read(
        kind: Kind,
        path: &Path,
        overrides: &[String],
        notify: Notify<'_>,
    ) -> Result<Self> {
        Self::check(kind, JobFile::load(path, overrides)?, notify).await
    }

    pub(crate) async fn check(
        kind: Kind,
        (file, mut job, files): (JobFile, v1::Job, Files),
        notify: Notify<'_>,
    ) -> Result<Self> {
        let Files { main, selection, test, layout, names_images } = files;
        let missing = || Invalid::new("dataset.path", "name the file that holds the rows");
        let main = main.ok_or_else(|| file.refuse(&missing()))?;

        let unread = DatasetId(Uuid::nil()).to_string();
        let dataset = job.dataset.get_or_insert_default();
        dataset.selection = selection.as_ref().map(|_| unread.clone());
        dataset.test = test.as_ref().map(|_| unread.clone());
        dataset.id = unread;
        let source = &mut job.prompt.get_or_insert_default().source;
        let bundle = match source.clone() {
            Some(Source::Bundle(path)) => {
                *source = Some(Source::Version(String::new()));
                Some(path.into())
            }
            _ => None,
        };
        let checked = Job::try_from(job.clone()).map_err(|invalid| file.refuse(&invalid))?;
        checked.check_models(kind).map_err(|invalid| file.refuse(&invalid))?;

        let mut options = options(layout, &checked);
        let dataset = job.dataset.get_or_insert_default();
        if !names_images {
            dataset.images = image_inputs(&main, &options, &checked, notify)?;
        }
        options.image_cache.columns.clone_from(&dataset.images);
        if let Some(column) = options.expected.as_ref().filter(|_| dataset.label_names.is_empty()) {
            dataset.label_names =
                lathe_ingest::label_names(&main, &options, column).map_err(Error::input)?;
        }
        let ids = [Some(&mut dataset.id), dataset.selection.as_mut(), dataset.test.as_mut()];
        let mut datasets = Vec::new();
        for (path, id) in [Some(main), selection, test].into_iter().zip(ids) {
            if let (Some(path), Some(id)) = (path, id) {
                let read = Checked::new(path, options.clone(), notify).await?;
                id.clone_from(&read.id);
                // The later files take this one's spelling of any other column.
                options.columns.extend_from_slice(&read.columns);
                datasets.push(read);
            }
        }
        Ok(Self { file, job, checked, datasets, bundle })
    }

    pub fn without_rows(file: JobFile, job: v1::Job, checked: Job) -> Self {
        Self { file, job, checked, datasets: Vec::new(), bundle: None }
    }

    /// Stores the datasets, any bundle, and what the `lathe.seen` beside the job file knows.
    pub async fn upload(&mut self, client: &Client) -> Result<()> {
        if let Some(path) = &self.bundle {
            let version = bundle::import(client, path).await?.id;
            self.job.prompt.get_or_insert_default().source = Some(Source::Version(version));
        }
        for dataset in &self.datasets {
            dataset.upload(client).await?;
        }
        seen_file::upload(client, &seen_file::beside(&self.file.path)).await
    }
}

fn options(layout: Layout, job: &Job) -> Options {
    let mut columns = job.data.expected.clone().unwrap_or_default().paths;
    if columns.is_empty() {
        columns.push(DEFAULT_EXPECTED.into());
    }
    let expected = Some(columns[0].clone()).filter(|_| columns.len() == 1);
    if let Start::Text { system, template, .. } = &job.start {
        let variables = system.iter().chain([template]).flat_map(|text| text.variables());
        columns.extend(variables.map(Into::into));
    }
    let listed = job.data.inputs.iter().chain(&job.data.analysis_only).chain(&job.data.images);
    columns.extend(
        listed.chain(&job.data.group).chain(&job.data.history).chain(&job.data.tools).cloned(),
    );
    columns.extend(job.data.outputs.iter().flat_map(|it| it.all_columns()).cloned());
    Options { layout, columns, expected, ..Options::default() }
}

/// The columns that the prompt reads and that look like images. Taken for text, they would send
/// the model a file's name, and that would pass for a score.
fn image_inputs(path: &Path, options: &Options, job: &Job, notify: Notify) -> Result<Vec<String>> {
    let is_read = |column: &String| match &job.start {
        _ if job.model.program.is_some() => false,
        Start::Text { template, .. } => template.variables().contains(&column.as_str()),
        _ if job.data.inputs.is_empty() => {
            !job.data.analysis_only.contains(column) && options.expected.as_ref() != Some(column)
        }
        _ => job.data.inputs.contains(column),
    };
    let mut columns = lathe_ingest::image_columns(path, options).map_err(Error::input)?;
    columns.retain(is_read);
    if !columns.is_empty() {
        notify(Notice::Note(format!(
            "Sending {} as images; dataset.images overrides that.",
            listed(&columns)
        )));
    }
    Ok(columns)
}
