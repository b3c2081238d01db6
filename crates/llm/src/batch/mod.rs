//! Providers' batch endpoints. Nothing here tries again or waits: a batch's task does that, between
//! its attempts.

mod anthropic;
mod openai;

use std::time::Duration;

use async_trait::async_trait;
use lathe_domain::{
    model::{
        call::{Request, Tokens},
        provider::{Api, Provider},
        reply::Reply,
    },
    text::clip,
};
use serde_json::Value;

use crate::{
    Endpoint, ImageSource, Permission, Rejection, Response,
    endpoint::inline_images,
    fault::{Fault, Kind},
    http::Server,
    protocol::{Draft, protocol},
};

/// Half of what OpenAI takes, which is the less.
pub const MAX_BATCH_BYTES: usize = 100 << 20;
const MAX_RESULTS_BYTES: usize = 512 << 20;
/// Of 100 batches each. OpenAI lets an account create as many in an hour.
const MAX_PAGES: usize = 20;

/// One call of a batch.
pub struct Line {
    pub id: String,
    pub body: Value,
}

/// A batch, as its provider reports it.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub id: String,
    /// What we called it, where a provider keeps that.
    pub label: Option<String>,
    pub lines: u64,
    pub has_ended: bool,
    pub is_cancelling: bool,
    /// Why it was refused as a whole, each with the number of the line at fault if one is.
    pub errors: Vec<(Option<usize>, String)>,
    /// Where its results are, below the API's root.
    results: Vec<[String; 3]>,
}

/// What came of a line that a batch's results name.
pub enum Outcome {
    Answered(Box<Reply>, Option<Tokens>),
    /// It would be refused again. With the error's status and body.
    Refused(u16, String),
    /// It expired, was cancelled or met a passing fault, and was not charged for.
    Unanswered(String),
}

#[async_trait]
trait Vendor: Sync {
    /// The name of the listing's parameter for its next page.
    fn cursor(&self) -> &'static str;

    /// What to post to have the batch made. That may take an upload first.
    async fn creation(
        &self,
        desk: &Desk<'_>,
        api: Api,
        label: &str,
        lines: Vec<Line>,
    ) -> Result<Value, Fault>;

    fn batch(&self, json: &Value) -> Option<Batch>;

    /// The status and body that a line of the results would have had as a call of its own.
    fn response(&self, line: &Value) -> Result<(u16, Value), String>;
}

/// A server's batches.
pub struct Desk<'a> {
    endpoint: &'a Endpoint,
    server: &'a Server,
    vendor: &'static dyn Vendor,
}

impl Endpoint {
    /// Nothing for a command.
    pub fn batches(&self) -> Option<Desk<'_>> {
        let vendor: &dyn Vendor = match self.model.provider {
            Provider::Anthropic => &anthropic::Anthropic,
            Provider::OpenAi | Provider::Azure => &openai::OpenAi,
        };
        Some(Desk { endpoint: self, server: self.server.as_ref()?, vendor })
    }
}

impl Desk<'_> {
    /// The body that the request would have as a call of its own, its size, and the most that it can take.
    pub async fn body(
        &self,
        request: &Request,
        cap: Option<u32>,
        images: &dyn ImageSource,
    ) -> Result<(Value, usize, Tokens), String> {
        let draft = Draft {
            model: &self.endpoint.model,
            request,
            cap,
            images: inline_images(request, images).await?,
        };
        let body = draft.body();
        let text = body.to_string();
        Ok((body, text.len(), self.endpoint.bound(&draft, &text)))
    }

    /// Reads the error that a line was [refused](Outcome::Refused) with, now that its request is at hand.
    pub fn rejection(
        &self,
        request: &Request,
        cap: Option<u32>,
        status: u16,
        body: &str,
    ) -> Option<Rejection> {
        let draft = Draft { model: &self.endpoint.model, request, cap, images: Default::default() };
        let fault = Fault::of_response(&response(status, body), &draft.body().to_string());
        Rejection::of(&fault, &draft)
    }

    /// The id of the latest batch of anybody's. Asking also tells whether the server has batches at all.
    pub async fn newest(&self) -> Result<Option<String>, Fault> {
        Ok(self.page(1, None).await?.0.into_iter().next().map(|batch| batch.id))
    }

    /// The batches that were made after this one.
    pub async fn since(&self, known: Option<&str>) -> Result<Vec<Batch>, Fault> {
        let mut all: Vec<Batch> = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, has_more) = self.page(100, all.last().map(|it| it.id.as_str())).await?;
            let wanted = all.len() + page.len();
            all.extend(page.into_iter().take_while(|batch| Some(batch.id.as_str()) != known));
            if !has_more || all.len() < wanted {
                break;
            }
        }
        Ok(all)
    }

    /// The newest first, and whether there are more.
    async fn page(&self, limit: u32, after: Option<&str>) -> Result<(Vec<Batch>, bool), Fault> {
        let mut server = self.at(&["batches"]);
        server
            .url
            .query_pairs_mut()
            .append_pair("limit", &limit.to_string())
            .extend_pairs(after.map(|id| (self.vendor.cursor(), id)));
        let page = self.exchange(&server, None).await?.json();
        let batches = page["data"]
            .as_array()
            .ok_or_else(|| Fault::new(Kind::Configuration, "it gives no list of batches"))?;
        Ok((
            batches.iter().filter_map(|it| self.vendor.batch(it)).collect(),
            page["has_more"] == true,
        ))
    }

    /// Unless a fault [is uncertain](Fault::is_uncertain), no batch was made.
    pub async fn create(
        &self,
        api: Api,
        label: &str,
        lines: Vec<Line>,
        permission: &Permission,
    ) -> Result<Batch, Fault> {
        let harmless = |fault| Fault { is_uncertain: false, ..fault };
        let creation = self.vendor.creation(self, api, label, lines).await.map_err(harmless)?;
        // An upload can outlast the lease, and another worker may then be looking for this batch.
        if !permission.holds() {
            return Err(harmless(Fault::new(Kind::Transient, "its worker had to leave off")));
        }
        self.batch(&["batches"], Some(creation.to_string())).await
    }

    pub async fn find(&self, id: &str) -> Result<Batch, Fault> {
        self.batch(&["batches", id], None).await
    }

    pub async fn cancel(&self, id: &str) -> Result<Batch, Fault> {
        self.batch(&["batches", id, "cancel"], Some("{}".into())).await
    }

    /// By the lines' ids, in any order. A line that cannot be read is left out.
    pub async fn results(&self, batch: &Batch, api: Api) -> Result<Vec<(String, Outcome)>, Fault> {
        let mut results = Vec::new();
        for path in &batch.results {
            let server = Server {
                max_bytes: MAX_RESULTS_BYTES,
                ..self.at(&path.each_ref().map(String::as_str))
            };
            for line in self.exchange(&server, None).await?.body.split(|&byte| byte == b'\n') {
                let line =
                    Response { status: 200, headers: Default::default(), body: line.into() }.json();
                results.extend(
                    line["custom_id"].as_str().map(|id| (id.to_owned(), self.outcome(&line, api))),
                );
            }
        }
        Ok(results)
    }

    fn outcome(&self, line: &Value, api: Api) -> Outcome {
        let (status, body) = match self.vendor.response(line) {
            Ok((status, body)) => (status, body.to_string()),
            Err(why) => return Outcome::Unanswered(self.shown(&why)),
        };
        match self.endpoint.read(
            protocol(self.endpoint.model.provider, api),
            &response(status, &body),
            "",
        ) {
            Ok((reply, tokens)) => Outcome::Answered(reply.into(), tokens),
            Err(Fault { kind: Kind::Rejected | Kind::Flawed(_), .. }) => {
                Outcome::Refused(status, clip(&self.endpoint.credentials.redact(&body), 4_000))
            }
            Err(fault) => Outcome::Unanswered(self.shown(&fault.message)),
        }
    }

    async fn batch(&self, path: &[&str], body: Option<String>) -> Result<Batch, Fault> {
        let json = self.exchange(&self.at(path), body).await?.json();
        let mut batch = self
            .vendor
            .batch(&json)
            .ok_or_else(|| Fault::new(Kind::Transient, "its reply describes no batch"))?;
        batch.errors.iter_mut().for_each(|(_, message)| *message = self.shown(message));
        Ok(batch)
    }

    fn shown(&self, message: &str) -> String {
        self.endpoint.made_fit_to_show(Fault::new(Kind::Transient, message)).message
    }

    /// Every URL is our own making, so that no reply can draw the key elsewhere.
    fn at(&self, path: &[&str]) -> Server {
        Server {
            url: self.endpoint.model.provider.resource(&self.server.url, path),
            ..self.server.clone()
        }
    }

    async fn exchange(&self, server: &Server, body: Option<String>) -> Result<Response, Fault> {
        // A job's timeout is for one reply, and may be far too short for a file.
        let timeout = self.endpoint.timeout().max(Duration::from_secs(300));
        let response = server.transport.send(server, body, timeout).await;
        let checked = response
            .and_then(|it| if it.is_success() { Ok(it) } else { Err(Fault::of_response(&it, "")) });
        checked.map_err(|fault| self.endpoint.made_fit_to_show(fault))
    }
}

fn response(status: u16, body: &str) -> Response {
    Response { status, headers: Default::default(), body: body.into() }
}
