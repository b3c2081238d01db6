//! Batches as OpenAI and Anthropic write them. A batch's id is its place in the list of all.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri},
    routing::any,
};
use serde_json::{Value, json};

use super::{Batch, HEADER, Mishap};
use crate::provider::{Shared, lock};

const TIME: &str = "2026-12-01T00:00:00Z";

type Reply = (StatusCode, [(&'static str, &'static str); 1], String);

pub fn routes() -> Router<Arc<Shared>> {
    let roots = ["/v1/files", "/v1/batches", "/v1/messages/batches"];
    // A job may have a URL of its own below the provider's.
    let roots = roots.into_iter().chain(["/v1/{job}/files", "/v1/{job}/batches"]);
    roots.fold(Router::new(), |routes, root| {
        routes.route(root, any(exchange)).route(&format!("{root}/{{*rest}}"), any(exchange))
    })
}

async fn exchange(
    State(provider): State<Arc<Shared>>,

    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Reply {
    let Some(batches) = provider.batches.get() else { return error(404, "Not found") };
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let query = HashMap::<_, _>::from_iter(query.into_owned());
    batches.step().await;
    let reply = {
        let state = &mut *lock(&batches.state);
        state.work(&provider);
        let parts = uri.path().split('/');
        let path = Vec::from_iter(parts.skip_while(|part| !["files", "batches"].contains(part)));
        let host = headers["host"].to_str().expect("a host").to_owned();
        let shown = |state: &super::State, id: usize| state.batches[id].describe(id, &host);
        let number = |id: &str| id.rsplit('_').next().and_then(|it| it.parse::<usize>().ok());
        let id = path.get(1).and_then(|id| number(id)).filter(|id| *id < state.batches.len());
        let reply = match (method == Method::POST, &path[..], id) {
            (true, ["files"], _) => ok(upload(state, &body)),
            (true, ["batches"], _) => match create(state, &uri, headers, &body) {
                Some(Mishap::LosesReply | Mishap::LosesRequest) => error(502, "Bad gateway"),
                _ => ok(shown(state, state.batches.len() - 1)),
            },
            (false, ["batches"], _) => {
                let after = query.get("after").or(query.get("after_id")).and_then(|id| number(id));
                let limit = query.get("limit").map_or(20, |it| it.parse().expect("a number"));
                let end = after.unwrap_or(state.batches.len());
                let data = Vec::from_iter((0..end).rev().take(limit).map(|id| shown(state, id)));
                let [first, last] =
                    [data.first(), data.last()].map(|it| it.map(|it| it["id"].clone()));
                ok(
                    json!({"object": "list", "data": data, "has_more": end > limit, "first_id": first, "last_id": last}),
                )
            }
            (false, ["batches", _], Some(id)) => ok(shown(state, id)),
            (true, ["batches", _, "cancel"], Some(id)) if state.batches[id].replies.is_none() => {
                state.batches[id].is_cancelled = true;
                ok(shown(state, id))
            }
            (true, ["batches", _, "cancel"], Some(_)) => error(409, "The batch has ended."),
            (false, ["batches", _, "results"], Some(id)) => {
                file(state.batches[id].results(|_| true))
            }
            (false, ["files", name, "content"], Some(id)) => file(
                state.batches[id].results(|is_answered| is_answered == name.starts_with("output")),
            ),
            _ => error(404, "Not found"),
        };
        state.work(&provider);
        reply
    };
    batches.step().await;
    reply
}

fn upload(state: &mut super::State, form: &str) -> Value {
    assert!(form.contains("name=\"purpose\"\r\n\r\nbatch\r\n"), "a file for no batch");
    let lines = Vec::from_iter(form.lines().filter(|line| line.starts_with('{')));
    state.files.push(lines.join("\n"));
    json!({
        "id": format!("input_{}", state.files.len() - 1), "object": "file", "bytes": form.len(),
        "created_at": 0, "filename": "batch.jsonl", "purpose": "batch", "status": "processed",
    })
}

fn create(
    state: &mut super::State,
    uri: &Uri,
    mut headers: HeaderMap,
    body: &str,
) -> Option<Mishap> {
    let body: Value = serde_json::from_str(body).expect("JSON");
    let root = uri.path().trim_end_matches("/batches");
    let (path, lines): (String, Vec<Value>) = match body["input_file_id"].as_str() {
        Some(id) => {
            let file = &state.files[id["input_".len()..].parse::<usize>().expect("a file's id")];
            let lines =
                file.lines().map(|line| serde_json::from_str(line).expect("a line of JSON"));
            let endpoint = body["endpoint"].as_str().and_then(|it| it.strip_prefix("/v1"));
            (format!("{root}{}", endpoint.expect("an endpoint")), lines.collect())
        }
        None => (root.into(), body["requests"].as_array().expect("requests").clone()),
    };
    let line = |line: &Value| {
        let id = line["custom_id"].as_str().filter(|id| id.len() <= 64).expect("a short id");
        (id.into(), line.get("params").unwrap_or(&line["body"]).clone())
    };
    headers.insert(HEADER, HeaderValue::from_static("true"));
    let mishap = state.mishaps.pop_front();
    if mishap != Some(Mishap::LosesRequest) {
        let (metadata, lines) = (body["metadata"].clone(), lines.iter().map(line).collect());
        state.batches.push(Batch {
            path,
            headers,
            metadata,
            lines,
            mishap,
            is_cancelled: false,
            replies: None,
        });
    }
    mishap
}

impl Batch {
    fn is_anthropics(&self) -> bool {
        self.path.ends_with("messages")
    }

    fn describe(&self, id: usize, host: &str) -> Value {
        let (total, has_ended) = (self.lines.len(), self.replies.is_some());
        let answered = self.replies.iter().flatten().filter(|(status, _)| *status == 200).count();
        let failed = if has_ended { total - answered } else { 0 };
        if self.is_anthropics() {
            let status = if has_ended {
                "ended"
            } else if self.is_cancelled {
                "canceling"
            } else {
                "in_progress"
            };
            return json!({
                "id": format!("msgbatch_{id}"), "type": "message_batch", "processing_status": status,
                "created_at": TIME, "expires_at": TIME, "ended_at": has_ended.then_some(TIME),
                "request_counts": {"processing": total - answered - failed, "succeeded": answered, "errored": failed, "canceled": 0, "expired": 0},
                "results_url": has_ended.then(|| format!("http://{host}/v1/messages/batches/msgbatch_{id}/results")),
            });
        }
        let (status, errors) = match (has_ended, self.is_cancelled, self.mishap) {
            (false, false, _) => ("in_progress", None),
            (false, true, _) => ("cancelling", None),
            (true, true, _) => ("cancelled", None),
            (true, _, Some(Mishap::Expires(_))) => ("expired", None),
            (true, _, Some(Mishap::FailsValidation(line))) => {
                let error = json!({"code": "invalid_request", "line": line, "message": "The file is not valid."});
                ("failed", Some(json!({"object": "list", "data": [error]})))
            }
            (true, ..) => ("completed", None),
        };
        json!({
            "id": format!("batch_{id}"), "object": "batch", "status": status, "endpoint": self.path,
            "input_file_id": "input", "completion_window": "24h", "created_at": 0, "metadata": self.metadata,
            "request_counts": {"total": total, "completed": answered, "failed": failed},
            "output_file_id": (answered > 0).then(|| format!("output_{id}")),
            "error_file_id": (failed > 0 && errors.is_none()).then(|| format!("errors_{id}")),
            "errors": errors,
        })
    }

    /// The lines that are `wanted`, going by whether they were answered, from last to first.
    fn results(&self, wanted: impl Fn(bool) -> bool) -> String {
        let mut lines = Vec::new();
        for (place, (id, _)) in self.lines.iter().enumerate().rev() {
            let reply = self.replies.as_ref().and_then(|replies| replies.get(place));
            let is_lost = reply.is_none() && self.mishap == Some(Mishap::Garbles);
            if !is_lost && wanted(reply.is_some_and(|(status, _)| *status == 200)) {
                lines.push(self.result(id, reply).to_string());
            }
        }
        if let (Some(Mishap::Garbles), Some(first)) = (self.mishap, lines.first().cloned()) {
            let stranger =
                self.result("stranger", self.replies.iter().flatten().next()).to_string();
            lines.splice(1..1, [stranger, first[..20].into(), first]);
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    fn result(&self, id: &str, reply: Option<&(u16, Value)>) -> Value {
        match (self.is_anthropics(), reply) {
            (true, Some((200, body))) => {
                json!({"custom_id": id, "result": {"type": "succeeded", "message": body}})
            }
            (true, Some((_, body))) => {
                json!({"custom_id": id, "result": {"type": "errored", "error": body}})
            }
            (true, None) => {
                json!({"custom_id": id, "result": {"type": if self.is_cancelled { "canceled" } else { "expired" }}})
            }
            (false, Some((status, body))) => {
                json!({"custom_id": id, "response": {"status_code": status, "body": body}, "error": null})
            }
            (false, None) => {
                json!({"custom_id": id, "response": null, "error": {"code": "batch_expired", "message": "It expired."}})
            }
        }
    }
}

fn ok(body: Value) -> Reply {
    (StatusCode::OK, [("content-type", "application/json")], body.to_string())
}

fn file(lines: String) -> Reply {
    (StatusCode::OK, [("content-type", "application/binary")], lines)
}

fn error(status: u16, message: &str) -> Reply {
    let (_, headers, body) = ok(json!({"error": {"message": message}}));
    (StatusCode::from_u16(status).expect("a status"), headers, body)
}
