//! The job file's keys, and the fields of the control plane's job that they fill. Defaults and
//! ranges are the server's business.

use std::path::{Path, PathBuf};

use lathe_domain::{dataset::Row, invalid::Invalid};
use lathe_proto::v1::{self, goal::Bound, prompt_spec::Source};
use serde_json::Value;

use super::{
    fusion::fusion,
    layout::layout,
    method::method,
    read_text,
    scoring::{experiment, judge, program},
    table::Table,
};
use crate::dataset::Layout;

/// Whether the key's value is a path.
pub fn takes_path(key: &str) -> bool {
    matches!(key, "dataset.path" | "dataset.selection" | "dataset.test" | "prompt.file")
        || matches!(key, "agent.directory" | "fusion.context_file")
        || key.ends_with(".ca_file")
}

#[derive(Default)]
pub struct Files {
    pub main: Option<PathBuf>,
    pub selection: Option<PathBuf>,
    pub test: Option<PathBuf>,
    pub layout: Layout,
    /// The job says which columns hold images, if only that none does.
    pub names_images: bool,
}

/// The job, less its datasets' ids, and the files that those will come from.
pub fn job(root: &mut Table, folder: &Path) -> Result<(v1::Job, Files), Invalid> {
    let (dataset, files) = root.table("dataset", |it| dataset(it, folder))?.unwrap_or_default();
    let stem = files.main.as_deref().and_then(Path::file_stem).map(|stem| stem.to_string_lossy());
    let job = v1::Job {
        name: root.get("name")?.or(stem.map(Into::into)).unwrap_or_default(),
        description: root.get("description")?,
        dataset: Some(dataset),
        prompt: root.table("prompt", |it| prompt(it, folder))?,
        output: root.table("output", output)?,
        model: root.table("model", |it| model(it, folder))?,
        optimizer: root.table("optimizer", |it| model(it, folder))?,
        fusion: root.table("fusion", |it| fusion(it, folder))?,
        search: root.table("search", search)?,
        gate: root.table("gate", gate)?,
        goals: root.tables("goal", goal)?,
        agent: root.table("agent", |it| program(it, folder))?,
        judges: root.tables("judge", |it| judge(it, folder))?,
        methods: root.tables("method", |it| method(it, folder))?,
        experiment: root.table("experiment", experiment)?,
        budget: root.table("budget", |it| {
            Ok(v1::Budget { max_cost: it.get("max_cost")?, max_calls: it.get("max_calls")? })
        })?,
        tags: root.get("tags")?.unwrap_or_default(),
    };
    Ok((job, files))
}

fn dataset(table: &mut Table, folder: &Path) -> Result<(v1::DatasetSpec, Files), Invalid> {
    let mut path = |key| Ok::<_, Invalid>(table.get::<String>(key)?.map(|path| folder.join(path)));
    let (main, selection, test) = (path("path")?, path("selection")?, path("test")?);
    let images: Option<Vec<String>> = table.get("images")?;
    let files =
        Files { main, selection, test, layout: layout(table)?, names_images: images.is_some() };
    let split = match table.item("split") {
        Some(item) if item.as_str() == Some("none") => {
            Some(v1::Split { none: true, ..Default::default() })
        }
        Some(item) if !item.is_table_like() => {
            let message =
                "give \"none\", or shares like { train = 0.4, selection = 0.3, test = 0.3 }";
            return Err(table.invalid("split", message));
        }
        _ => table.table("split", |shares| {
            let mut share = |key| shares.get(key).map(Option::unwrap_or_default);
            Ok(v1::Split {
                train: share("train")?,
                selection: share("selection")?,
                test: share("test")?,
                none: false,
            })
        })?,
    };
    let spec = v1::DatasetSpec {
        expected: table.get("expected")?,
        inputs: table.get("inputs")?.unwrap_or_default(),
        analysis_only: table.get("analysis_only")?.unwrap_or_default(),
        images: images.unwrap_or_default(),
        classes: table.get("classes")?.unwrap_or_default(),
        group: table.get("group")?,
        split,
        overlap: table.word::<v1::Overlap>("overlap")?,
        seed: table.get("seed")?.unwrap_or_default(),
        ..Default::default()
    };
    Ok((spec, files))
}

fn prompt(table: &mut Table, folder: &Path) -> Result<v1::PromptSpec, Invalid> {
    let file = contents(table, "file", folder)?;
    // Editors end a file with a line break that is no part of the prompt.
    let file = file.map(|text| text.strip_suffix('\n').unwrap_or(&text).to_owned());
    if file.as_deref().is_some_and(holds_messages) {
        let message = "this file holds chat messages as JSON, and would be sent as one text; put the \
                       system message in prompt.system and the user's in prompt.text, or name an \
                       exported version by prompt.version";
        return Err(table.invalid("file", message));
    }
    let sources = [
        ("text", table.get("text")?.map(Source::Text)),
        ("file", file.map(Source::Text)),
        ("version", table.get("version")?.map(Source::Version)),
        ("name", table.get("name")?.map(Source::Name)),
        ("experiment", table.get("experiment")?.map(Source::Experiment)),
    ];
    Ok(v1::PromptSpec {
        source: table.one_of(sources)?,
        system: table.get("system")?,
        language: table.get("language")?,
        components: table.get("components")?.unwrap_or_default(),
        frozen: table.get("frozen")?.unwrap_or_default(),
    })
}

/// A list of messages, or a request or an exported version that has one.
fn holds_messages(text: &str) -> bool {
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let first = &json.get("messages").unwrap_or(&json)[0];
    first["role"].is_string() && !first["content"].is_null()
}

fn output(table: &mut Table) -> Result<v1::OutputSpec, Invalid> {
    let values_from_dataset =
        table.item("values").and_then(|item| item.as_str()) == Some("dataset");
    let values = match values_from_dataset {
        true => Ok(None),
        false => table.get("values"),
    };
    let values = values.map_err(|it| Invalid { message: it.message + ", or \"dataset\"", ..it })?;
    Ok(v1::OutputSpec {
        field: table.get("field")?,
        r#type: table.word::<v1::FieldType>("type")?,
        values: values.unwrap_or_default(),
        values_from_dataset,
        judge: table.word::<v1::Judgment>("judge")?,
        threshold: table.get("threshold")?,
        operator: table.word::<v1::ThresholdOperator>("operator")?,
        tolerance: table.get("tolerance")?,
        pattern: table.get("pattern")?,
    })
}

pub fn model(table: &mut Table, folder: &Path) -> Result<v1::Model, Invalid> {
    Ok(v1::Model {
        provider: table.word::<v1::Provider>("provider")?,
        registered: table.get("registered")?,
        name: table.get("name")?,
        base_url: table.get("base_url")?,
        api_key_env: table.get("api_key_env")?,
        rpm: table.get("rpm")?,
        tpm: table.get("tpm")?,
        concurrency: table.get("concurrency")?,
        max_output_tokens: table.get("max_output_tokens")?,
        context_window: table.get("context_window")?,
        temperature: table.get("temperature")?,
        input_price: table.get("input_price")?,
        output_price: table.get("output_price")?,
        timeout_seconds: table.get("timeout_seconds")?,
        retries: table.get("retries")?,
        cache_read_price: table.get("cache_read_price")?,
        cache_write_price: table.get("cache_write_price")?,
        prompt_cache: table.get("prompt_cache")?,
        image_input: table.word::<v1::ImageInput>("image_input")?,
        extra_body: table.get::<Row>("extra_body")?.map(|body| Value::Object(body).to_string()),
        headers: table.get("headers")?.unwrap_or_default(),
        headers_env: table.get("headers_env")?.unwrap_or_default(),
        proxy: table.get("proxy")?,
        ca_pem: contents(table, "ca_file", folder)?,
        api: table.word::<v1::Api>("api")?,
        reasoning_effort: table.word::<v1::ReasoningEffort>("reasoning_effort")?,
        max_wait_seconds: table.get("max_wait_seconds")?,
        long_context_tokens: table.get("long_context_tokens")?,
        long_context_input_price: table.get("long_context_input_price")?,
        long_context_output_price: table.get("long_context_output_price")?,
    })
}

fn search(table: &mut Table) -> Result<v1::Search, Invalid> {
    Ok(v1::Search {
        strategy: table.word::<v1::Strategy>("strategy")?,
        analysis: table.word::<v1::Analysis>("analysis")?,
        racing: table.get("racing")?,
        max_rounds: table.get("max_rounds")?,
        patience: table.get("patience")?,
        hint: table.get("hint")?,
        max_prompt_chars: table.get("max_prompt_chars")?,
        max_examples: table.get("max_examples")?,
        first_version_rows: table.get("first_version_rows")?,
        max_evaluations: table.get("max_evaluations")?,
    })
}

fn gate(table: &mut Table) -> Result<v1::Gate, Invalid> {
    Ok(v1::Gate {
        kind: table.word::<v1::GateKind>("kind")?,
        threshold: table.get("threshold")?,
        alpha: table.get("alpha")?,
        min_rows: table.get("min_rows")?,
        max_rows: table.get("max_rows")?,
        placebo: table.get("placebo")?.unwrap_or_default(),
    })
}

fn goal(table: &mut Table) -> Result<v1::Goal, Invalid> {
    let bounds = [
        ("at_least", table.get("at_least")?.map(Bound::AtLeast)),
        ("above", table.get("above")?.map(Bound::Above)),
        ("at_most", table.get("at_most")?.map(Bound::AtMost)),
    ];
    Ok(v1::Goal {
        metric: table.word::<v1::Metric>("metric")?,
        class: table.get("class")?,
        bound: table.one_of(bounds)?,
        judge: table.get("judge")?,
        dimension: table.get("dimension")?,
    })
}

/// The text of the file that a key names.
pub fn contents(
    table: &mut Table,
    key: &'static str,
    folder: &Path,
) -> Result<Option<String>, Invalid> {
    let text = table.get::<String>(key)?.map(|path| read_text(&folder.join(path)));
    text.transpose().map_err(|error| table.invalid(key, error))
}
