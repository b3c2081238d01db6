//! A coordinator as the host of the live pages.

use axum::{Router, http::StatusCode};
use lathe_client::Client;
use lathe_coordinator::Coordinator;
use lathe_pages::site::{Host, Visitor};
use tonic::Status;

use super::port::NOT_THE_OWNER;

pub struct Pages(pub Coordinator);

#[async_trait::async_trait]
impl Host for Pages {
    fn requires_tokens(&self) -> bool {
        self.0.requires_tokens()
    }

    async fn admit(&self, token: Option<&str>) -> Result<Visitor, Status> {
        let caller = self.0.authenticate(token).await?;
        let client = Client::new(&self.0.transport(caller.clone()), None);
        Ok(Visitor { client, caller, has_token: self.requires_tokens() })
    }
}

/// What other accounts get in their place, where there are no tokens.
pub fn refusal() -> Router {
    Router::new().fallback(async || (StatusCode::FORBIDDEN, format!("{NOT_THE_OWNER}\n")))
}
