//! `lathe token`.

use lathe_client::administer;
use lathe_domain::access::Role;
use lathe_proto::{v1, word::Word};
use serde_json::json;

use super::{Within, listing, show, when};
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
        /// viewer, editor, admin or worker
        #[arg(long)]
        role: Role,
        #[command(flatten)]
        within: Within,
    },
    /// List the project's tokens
    List(Within),
    /// End a token for good
    Revoke {
        /// The token's name
        name: String,
        #[command(flatten)]
        within: Within,
    },
}

pub async fn token(global: &Global, command: Command) -> Result<()> {
    let client = Backend::open(global).await?.client;
    match command {
        Command::Create { name, role, within: Within { project } } => {
            let request = v1::CreateTokenRequest { project, name, role: v1::Role::number(role) };
            let made = administer!(client, create_token, request).await?;
            let mut view = json!(made.token);
            view["secret"] = json!(made.secret);
            log::note("Keep this token now: only its hash is stored.");
            show(global, &view, &made.secret)
        }
        Command::List(Within { project }) => {
            let listed =
                administer!(client, list_tokens, v1::ListTokensRequest { project }).await?;
            show(global, &listed.tokens, &table(&listed.tokens))
        }
        Command::Revoke { name, within: Within { project } } => {
            let request = v1::RevokeTokenRequest { project, name };
            let token = administer!(client, revoke_token, request).await?.token;
            show(global, &token, &table(token.as_slice()))
        }
    }
}

fn table(tokens: &[v1::Token]) -> String {
    let row = |it: &v1::Token| {
        let [made, revoked] =
            [it.create_time, it.revoke_time].map(|it| when(it.map(|it| it.seconds)));
        vec![it.name.clone(), it.project.clone(), word(it.role()), made, revoked]
    };
    listing("<<<<<", "NAME,PROJECT,ROLE,MADE (UTC),REVOKED", tokens.iter().map(row))
}
