//! The keys of `[agent]`, `[[judge]]` and `[experiment]`.

use std::path::Path;

use lathe_domain::{dataset::Row, invalid::Invalid, text::shown};
use lathe_proto::v1;
use serde_json::Value;

use super::{
    code::{Code, code},
    keys::{contents, model},
    table::Table,
};

pub fn experiment(table: &mut Table) -> Result<v1::ExperimentSpec, Invalid> {
    Ok(v1::ExperimentSpec {
        repetitions: table.get("repetitions")?,
        abort_on_error: table.get("abort_on_error")?.unwrap_or_default(),
        seed_group: table.get("seed_group")?,
    })
}

pub fn program(table: &mut Table, folder: &Path) -> Result<v1::Program, Invalid> {
    let Code { command, directory, revision, files } = code(table, folder)?;
    Ok(v1::Program {
        command,
        directory,
        revision,
        files,
        url: table.get("url")?,
        timeout_seconds: table.get("timeout_seconds")?,
        concurrency: table.get("concurrency")?,
        rpm: table.get("rpm")?,
        retries: table.get("retries")?,
        max_call_cost: table.get("max_call_cost")?,
        input_price: table.get("input_price")?,
        output_price: table.get("output_price")?,
        expect_usage: table.word::<v1::ExpectUsage>("expect_usage")?,
        api_key_env: table.get("api_key_env")?,
        headers: table.get("headers")?.unwrap_or_default(),
        headers_env: table.get("headers_env")?.unwrap_or_default(),
    })
}

pub fn judge(table: &mut Table, folder: &Path) -> Result<v1::JudgeSpec, Invalid> {
    let rubrics = [
        ("rubric", table.get("rubric")?),
        ("rubric_file", contents(table, "rubric_file", folder)?),
    ];
    let is_program = table.item("command").is_some() | table.item("url").is_some();
    let filter = |(column, values): (String, Value)| {
        let values = values.as_array().map_or(std::slice::from_ref(&values), Vec::as_slice);
        v1::RowFilter { column, values: values.iter().map(|value| shown(value).into()).collect() }
    };
    Ok(v1::JudgeSpec {
        name: table.get("name")?.unwrap_or_default(),
        rubric: table.one_of(rubrics)?,
        model: table.table("model", |it| model(it, folder))?,
        program: is_program.then(|| program(table, folder)).transpose()?,
        dimensions: table.tables("dimensions", dimension)?,
        scale: table.get("scale")?,
        pass_at: table.get("pass_at")?,
        only: table.get::<Row>("only")?.into_iter().flatten().map(filter).collect(),
    })
}

fn dimension(table: &mut Table) -> Result<v1::Dimension, Invalid> {
    Ok(v1::Dimension {
        name: table.get("name")?.unwrap_or_default(),
        description: table.get("description")?,
        weight: table.get("weight")?,
        critical: table.get("critical")?.unwrap_or_default(),
    })
}
