//! Serves the fakes of OpenAI and Anthropic until its standard input ends, for the tests that hold
//! them, and what lathe sends them, to the vendors' own packages.
//!
//! It prints its URL, and on standard error each request's path and body as a line of JSON.

use lathe_tests::{
    provider::{Protocol, Provider},
    vendors::{self, any_part},
};
use serde_json::json;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let (openai, anthropic) = (vendors::openai(any_part), vendors::anthropic(any_part));
    let provider = Provider::start(move |request| {
        eprintln!("{}", json!({"path": request.uri.path(), "body": request.body}));
        match request.protocol() {
            Protocol::Anthropic => anthropic(request),
            Protocol::Chat | Protocol::Responses => openai(request),
        }
    })
    .await;
    provider.batches();
    println!("{}", provider.url());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)
}
