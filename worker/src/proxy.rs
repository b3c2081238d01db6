//! The model proxy, for the user's own programs: OpenAI's chat completions in front, on loopback, and
//! one of the job's models behind. The program needs no key, and each call is limited and booked.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use lathe_domain::{
    digest::Digest,
    ledger::CHAT,
    model::{
        Model,
        call::{Message, Request},
    },
    text::without_half_characters,
};
use lathe_workflows::job::method::DEFAULT_OUTPUT_CAP;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use uuid::Uuid;

use crate::attempt::Answered;

const MAX_REQUEST_BYTES: usize = 4 << 20;

/// A request on its way to the attempt, which alone can pay for it.
pub type Chat = (Request, oneshot::Sender<Result<Answered, Refusal>>);

#[derive(Debug, PartialEq)]
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // We have retried what can be, and OpenAI's clients would otherwise do so again.
        let body = Json(json!({"error": {"message": self.1}}));
        (self.0, [("x-should-retry", "false")], body).into_response()
    }
}

impl Refusal {
    pub fn stopped() -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "the run has been stopped".into())
    }
}

const BAD_TOKEN: &str = "present the token that this program was given, as a bearer token";

pub struct Proxy {
    model: Model,
    /// The job's model and cap take the place of whatever a request names, since an agent's framework
    /// has defaults of its own.
    overrides: bool,
    /// By a digest of their header, so that the time that a search takes says nothing of a token.
    callers: Mutex<HashMap<Uuid, mpsc::UnboundedSender<Chat>>>,
}

/// One program's leave to call, which ends when this is dropped.
pub struct Caller {
    pub token: String,
    key: Uuid,
    inbox: mpsc::UnboundedReceiver<Chat>,
    proxy: Arc<Proxy>,
}

impl Proxy {
    pub fn new(model: &Model, overrides: bool) -> Arc<Self> {
        Arc::new(Self { model: model.clone(), overrides, callers: Mutex::default() })
    }

    /// Serves itself beside `others`, until `ended`.
    pub async fn listen(
        self: &Arc<Self>,
        others: Routes,
        ended: CancellationToken,
    ) -> std::io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let own =
            Router::new().route("/v1/chat/completions", post(complete)).with_state(self.clone());
        let server = Server::builder()
            .accept_http1(true)
            .add_routes(others.into_axum_router().merge(own).into());
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(server.serve_with_incoming_shutdown(incoming, ended.cancelled_owned()));
        Ok(address)
    }

    pub fn admit(self: &Arc<Self>) -> Caller {
        let (token, (chats, inbox)) = (Uuid::new_v4().to_string(), mpsc::unbounded_channel());
        let key = Digest::default().with(format!("Bearer {token}")).uuid();
        self.callers.lock().insert(key, chats);
        Caller { token, key, inbox, proxy: self.clone() }
    }

    pub fn caller(&self, headers: &HeaderMap) -> Option<mpsc::UnboundedSender<Chat>> {
        let key = Digest::default().with(headers.get(AUTHORIZATION)?.as_bytes()).uuid();
        self.callers.lock().get(&key).cloned()
    }
}

impl Caller {
    /// Has its chats answered side by side until `ended`, each under its key. The same request again is
    /// another call, and a program that starts again replays both.
    pub fn serve<'a>(
        &'a mut self,
        owner: &'a str,
        ended: &'a CancellationToken,
        answer: impl Fn(String, Request) -> BoxFuture<'a, Result<Answered, Refusal>> + Send + 'a,
    ) -> BoxFuture<'a, ()> {
        let (Self { inbox, proxy, .. }, mut sent) = (self, HashMap::<_, u32>::new());
        let chats = stream::poll_fn(|cx| inbox.poll_recv(cx)).take_until(ended.cancelled());
        let serve = move |(request, reply): Chat| {
            let times = sent.entry(request.fingerprint(&proxy.model)).or_default();
            *times += 1;
            answer(format!("{owner}{CHAT}{times}"), request)
                .map(|answered| drop(reply.send(answered)))
        };
        chats.for_each_concurrent(None, serve).boxed()
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.proxy.callers.lock().remove(&self.key);
    }
}

async fn complete(
    State(proxy): State<Arc<Proxy>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let chats = proxy
        .caller(&headers)
        .ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, BAD_TOKEN.into()))?;
    let too_large = |_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, "keep a request to 4 MiB".into());
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.map_err(too_large)?;
    let body = serde_json::from_str(&without_half_characters(&String::from_utf8_lossy(&body)))
        .map_err(|error| format!("this is not JSON: {error}"));
    let request = body.and_then(|body| read(&body, &proxy));
    let request = request.map_err(|message| Refusal(StatusCode::BAD_REQUEST, message))?;

    let (sender, answer) = oneshot::channel();
    chats.send((request, sender)).map_err(|_| Refusal::stopped())?;
    let Answered { reply, tokens, .. } = answer.await.map_err(|_| Refusal::stopped())??;
    let message = json!({"role": "assistant", "content": reply.text});
    Ok(Json(json!({
        "id": "proxied",
        "object": "chat.completion",
        "created": 0,
        "model": proxy.model.name,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason()}],
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
        },
    })))
}

/// Sampling is the job's to set, so the request's own settings of it are passed over.
fn read(body: &Value, Proxy { model, overrides, .. }: &Proxy) -> Result<Request, String> {
    if !overrides && body["model"] != model.name && body["model"] != "optimizer" {
        return Err(format!("the only model here is \"{}\"", model.name));
    }
    if body["stream"] == true || !(body["n"].is_null() || body["n"] == 1) {
        return Err("ask for one completion, without streaming".into());
    }
    if !body["tools"].is_null() && body["tools"] != json!([]) {
        return Err("tools are not passed on; remove them".into());
    }
    let cap = model.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_CAP);
    let limit = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
    let limit = if *overrides { Some(limit.unwrap_or(u64::MAX).min(cap.into())) } else { limit };
    let limit = limit.filter(|limit| (1..=cap.into()).contains(limit));
    let limit = limit.ok_or(format!("give max_tokens, from 1 to {cap}"))?;

    let messages = body["messages"].as_array().filter(|messages| !messages.is_empty());
    let messages = messages.and_then(|all| all.iter().map(message).collect());
    let format = &body["response_format"];
    let any_object = || (format["type"] == "json_object").then(|| json!({"type": "object"}));
    Ok(Request {
        messages: messages.ok_or("give messages of text, from system, user or assistant")?,
        schema: format["json_schema"].get("schema").cloned().or_else(any_object),
        max_output_tokens: Some(limit as u32),
        ..Request::default()
    })
}

fn message(message: &Value) -> Option<Message> {
    let text: String = match &message["content"] {
        Value::Array(parts) => parts.iter().map(|it| it["text"].as_str()).collect::<Option<_>>()?,
        content => content.as_str()?.into(),
    };
    match message["role"].as_str()? {
        "system" | "developer" => Some(Message::system(text)),
        "user" => Some(Message::user(text)),
        "assistant" => Some(Message::assistant(text)),
        _ => None,
    }
}
