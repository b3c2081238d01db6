//! The control plane's reads, without their envelopes. Unlike a `Client`'s they are tried once, since
//! a page that says what is wrong is better than one that hangs.

use lathe_client::Client;
use lathe_proto::{transport::ControlClient, v1};
use tonic::Status;

pub type Result<T> = std::result::Result<T, Status>;

pub struct Reader(pub ControlClient);

impl Reader {
    pub fn new(client: &Client) -> Self {
        Self(client.0.transport.control())
    }

    pub fn control(&self) -> ControlClient {
        self.0.clone()
    }

    pub async fn run(&self, id: &str) -> Result<v1::Run> {
        let response = self.control().get_run(v1::GetRunRequest { id: id.into() }).await?;
        Ok(response.into_inner().run.unwrap_or_default())
    }

    pub async fn root(&self, id: &str) -> Result<v1::Run> {
        let mut run = self.run(id).await?;
        while let Some(parent) = &run.parent {
            run = self.run(parent).await?;
        }
        Ok(run)
    }

    pub async fn experiment(&self, id: &str) -> Result<v1::Experiment> {
        match self.run(id).await?.details {
            Some(v1::run::Details::Experiment(experiment)) => Ok(experiment),
            _ => Err(Status::invalid_argument("only an experiment has rows")),
        }
    }

    pub async fn version(&self, id: &str) -> Result<v1::Version> {
        let response = self.control().get_version(v1::GetVersionRequest { id: id.into() }).await?;
        Ok(response.into_inner().version.unwrap_or_default())
    }

    /// Every page of them, as one.
    pub async fn rounds(&self, run: &str) -> Result<v1::ListRoundsResponse> {
        let mut all = v1::ListRoundsResponse::default();
        loop {
            let (run, page_token) = (run.into(), all.next_page_token);
            let request = v1::ListRoundsRequest { run, page_size: 100, page_token };
            let page = self.control().list_rounds(request).await?.into_inner();
            all.rounds.extend(page.rounds);
            (all.usage_by_round, all.next_page_token) = (page.usage_by_round, page.next_page_token);
            if all.next_page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn artifact(&self, run: &str, name: &str) -> Result<String> {
        let request = v1::GetArtifactRequest { run: run.into(), name: name.into() };
        Ok(self.control().get_artifact(request).await?.into_inner().text)
    }

    pub async fn row(&self, run: &str, position: u32) -> Result<v1::GetRowResponse> {
        let request = v1::GetRowRequest { run: run.into(), position };
        Ok(self.control().get_row(request).await?.into_inner())
    }
}
