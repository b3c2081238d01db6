//! `lathe token` and `whoami`.

use std::time::Duration;

use lathe_client::administer;
use lathe_domain::access::Role;
use lathe_proto::{v1, word::Word};
use serde_json::json;

use super::{listing, show, when};
use crate::{
    backend::Backend,
    display::{log, text::word},
    failure::Result,
    global::Global,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        /// The token's name, which runs' histories show
        name: String,
        /// caller, viewer, editor, admin or worker
        #[arg(long)]
        role: Role,
        /// End it after this long, such as 12h or 90d
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
    },
    /// List the project's tokens
    List,
    /// End a token for good
    Revoke {
        /// The token's name
        name: String,
    },
}

pub async fn token(global: &Global, command: Command) -> Result<()> {
    let client = Backend::open(global).await?.client;
    match command {
        Command::Create { name, role, expires } => {
            let request = v1::CreateTokenRequest {
                name,
                role: v1::Role::number(role),
                lifetime_seconds: expires.map(|it| it.as_secs()),
                ..Default::default()
            };
            let made = administer!(client, create_token, request).await?;
            let mut view = json!(made.token);
            view["secret"] = json!(made.secret);
            log::note("Keep this token now: only its hash is stored.");
            show(global, &view, &made.secret)
        }
        Command::List => {
            let listed = administer!(client, list_tokens, v1::ListTokensRequest::default()).await?;
            show(global, &listed.tokens, &table(&listed.tokens))
        }
        Command::Revoke { name } => {
            let request = v1::RevokeTokenRequest { name, ..Default::default() };
            let token = administer!(client, revoke_token, request).await?.token;
            show(global, &token, &table(token.as_slice()))
        }
    }
}

pub async fn whoami(global: &Global) -> Result<()> {
    let client = Backend::open(global).await?.client;
    let token = administer!(client, get_caller, v1::GetCallerRequest {}).await?.token;
    show(global, &token, &table(token.as_slice()))
}

fn table(tokens: &[v1::Token]) -> String {
    let row = |it: &v1::Token| {
        let [made, revoked, expires] = [it.create_time, it.revoke_time, it.expire_time]
            .map(|it| when(it.map(|it| it.seconds)));
        vec![it.name.clone(), it.project.clone(), word(it.role()), made, revoked, expires]
    };
    listing("<<<<<<", "NAME,PROJECT,ROLE,MADE (UTC),REVOKED,EXPIRES", tokens.iter().map(row))
}
