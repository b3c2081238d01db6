//! Anthropic's Message Batches: the lines go inline, and one file of results comes back.

use async_trait::async_trait;
use lathe_domain::model::provider::Api;
use serde_json::{Value, json};

use super::{Batch, Desk, Line, Vendor};
use crate::fault::Fault;

pub struct Anthropic;

#[async_trait]
impl Vendor for Anthropic {
    fn cursor(&self) -> &'static str {
        "after_id"
    }

    async fn creation(
        &self,
        _: &Desk<'_>,
        _: Api,
        _: &str,
        lines: Vec<Line>,
    ) -> Result<Value, Fault> {
        let requests =
            lines.into_iter().map(|Line { id, body }| json!({"custom_id": id, "params": body}));
        Ok(json!({"requests": Value::from_iter(requests)}))
    }

    fn batch(&self, json: &Value) -> Option<Batch> {
        let (id, status) = (json["id"].as_str()?, json["processing_status"].as_str()?);
        Some(Batch {
            id: id.into(),
            lines: json["request_counts"]
                .as_object()?
                .values()
                .filter_map(Value::as_u64)
                .fold(0, u64::saturating_add),
            has_ended: status == "ended",
            is_cancelling: status == "canceling",
            results: vec![["batches", id, "results"].map(String::from)],
            ..Batch::default()
        })
    }

    fn response(&self, line: &Value) -> Result<(u16, Value), String> {
        let result = &line["result"];
        let status = match (result["type"].as_str(), result["error"]["error"]["type"].as_str()) {
            (Some("succeeded"), _) => return Ok((200, result["message"].clone())),
            (Some("errored"), Some("invalid_request_error")) => 400,
            (Some("errored"), Some("request_too_large")) => 413,
            (Some("errored"), _) => 500,
            (other, _) => {
                return Err(format!("the request was {}", other.unwrap_or("not answered")));
            }
        };
        Ok((status, result["error"].clone()))
    }
}
