//! OpenAI's batches: a file of lines goes up, and one of replies and one of errors come back.

use async_trait::async_trait;
use lathe_domain::model::provider::Api;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};

use super::{Batch, Desk, Line, Vendor};
use crate::fault::{Fault, Kind};

/// The key of our label in a batch's metadata.
const LABEL: &str = "lathe";

pub struct OpenAi;

#[async_trait]
impl Vendor for OpenAi {
    fn cursor(&self) -> &'static str {
        "after"
    }

    async fn creation(
        &self,
        desk: &Desk<'_>,
        api: Api,
        label: &str,
        lines: Vec<Line>,
    ) -> Result<Value, Fault> {
        let url = if api == Api::Responses { "/v1/responses" } else { "/v1/chat/completions" };
        let line = |Line { id, body }| {
            format!("{}\n", json!({"custom_id": id, "method": "POST", "url": url, "body": body}))
        };
        let file = String::from_iter(lines.into_iter().map(line));
        // No line of JSON begins with a dash, so any boundary will do.
        let form = format!(
            "--lathe\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n\
             --lathe\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{label}.jsonl\"\r\n\
             Content-Type: application/jsonl\r\n\r\n{file}\r\n--lathe--\r\n"
        );
        let mut files = desk.at(&["files"]);
        files
            .headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("multipart/form-data; boundary=lathe"));
        let uploaded = desk.exchange(&files, Some(form)).await?.json();
        let id = uploaded["id"]
            .as_str()
            .ok_or_else(|| Fault::new(Kind::Transient, "its reply to an upload names no file"))?;
        Ok(json!({
            "input_file_id": id,
            "endpoint": url,
            "completion_window": "24h",
            "metadata": {LABEL: label},
        }))
    }

    fn batch(&self, json: &Value) -> Option<Batch> {
        let status = json["status"].as_str()?;
        let files =
            ["output_file_id", "error_file_id"].into_iter().filter_map(|key| json[key].as_str());
        let error = |it: &Value| {
            (
                it["line"].as_u64().map(|line| line as usize),
                it["message"].as_str().unwrap_or(status).into(),
            )
        };
        Some(Batch {
            id: json["id"].as_str()?.into(),
            label: Some(json["metadata"][LABEL].as_str().unwrap_or_default().into()),
            lines: json["request_counts"]["total"].as_u64().unwrap_or(0),
            has_ended: ["completed", "failed", "expired", "cancelled"].contains(&status),
            is_cancelling: status == "cancelling",
            errors: json["errors"]["data"].as_array().into_iter().flatten().map(error).collect(),
            results: files.map(|id| ["files", id, "content"].map(String::from)).collect(),
        })
    }

    fn response(&self, line: &Value) -> Result<(u16, Value), String> {
        match line["response"]["status_code"].as_u64() {
            Some(status) => Ok((status as u16, line["response"]["body"].clone())),
            None => Err(line["error"]["message"].as_str().unwrap_or("it gave no reply").into()),
        }
    }
}
