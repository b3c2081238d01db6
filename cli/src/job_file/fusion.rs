//! The keys of `[fusion]`.

use std::path::Path;

use lathe_domain::invalid::Invalid;
use lathe_proto::v1;

use super::{
    keys::{contents, model},
    table::Table,
};
use crate::evidence;

pub fn fusion(table: &mut Table, folder: &Path) -> Result<v1::FusionSpec, Invalid> {
    let contexts = [
        ("context", table.get("context")?),
        ("context_file", contents(table, "context_file", folder)?),
    ];
    let mut spec = v1::FusionSpec {
        profile: table.word::<v1::Profile>("profile")?,
        capability: table.word::<v1::Capability>("capability")?,
        context: table.one_of(contexts)?,
        slots: table.tables("slot", |it| model(it, folder))?,
        evaluator: table.table("evaluator", |it| model(it, folder))?,
        merger: table.table("merger", |it| model(it, folder))?,
        quorum: table.get("quorum")?,
        seed: table.get("seed")?,
        max_draft_bytes: table.get("max_draft_bytes")?,
        max_evaluation_bytes: table.get("max_evaluation_bytes")?,
        max_merge_bytes: table.get("max_merge_bytes")?,
        timeout_seconds: table.get("timeout_seconds")?,
        max_model_calls: table.get("max_model_calls")?,
        max_tool_calls: table.get("max_tool_calls")?,
        max_tool_result_bytes: table.get("max_tool_result_bytes")?,
        ..Default::default()
    };
    for path in table.get::<Vec<String>>("evidence")?.unwrap_or_default() {
        let attached = evidence::attach(&mut spec, folder, path.as_ref());
        attached.map_err(|error| table.invalid("evidence", error))?;
    }
    Ok(spec)
}
