//! What an operator decides about a server: who may call it, over what, and what their jobs may do.
//! Secrets come from variables only, since anyone on a machine can read its command lines.

use std::time::Duration;

use lathe_coordinator::{Rules, Sharing};
use lathe_workflows::policy::{KeyGrant, Policy, Prefix};

use super::tls::Tls;
use crate::{
    failure::{Failure, Result},
    global::master_key,
};

const ADMIN_TOKEN: &str = "LATHE_ADMIN_TOKEN";
const WORKER_TOKEN: &str = "LATHE_WORKER_TOKEN";
const MIN_TOKEN_CHARS: usize = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Sharing (setting LATHE_ADMIN_TOKEN turns tokens on)")]
pub struct Guard {
    #[command(flatten)]
    pub tls: Tls,
    /// Let jobs call models and agents at or below this URL
    #[arg(long, env = "LATHE_ALLOW_ENDPOINTS", value_delimiter = ',', value_name = "URL")]
    allow_endpoints: Vec<Prefix>,
    /// Let jobs send this variable of the workers to this URL
    #[arg(long, env = "LATHE_ALLOW_KEYS", value_delimiter = ',', value_name = "VARIABLE=URL")]
    allow_keys: Vec<KeyGrant>,
    /// Let jobs use this proxy
    #[arg(long, env = "LATHE_ALLOW_PROXIES", value_delimiter = ',', value_name = "URL")]
    allow_proxies: Vec<Prefix>,
    /// Let jobs run commands on the workers, which gives every editor the workers' secrets
    #[arg(long, env = "LATHE_ALLOW_COMMANDS", value_parser = clap::builder::FalseyValueParser::new())]
    allow_commands: bool,
    /// Delete runs this long after they complete or are cancelled, and datasets that no run uses
    #[arg(long, env = "LATHE_RETENTION_DAYS", value_parser = days, value_name = "N")]
    retention_days: Option<Duration>,
}

impl Guard {
    pub fn rules(&self) -> Result<Rules> {
        let policy = Policy {
            endpoints: self.allow_endpoints.clone(),
            keys: self.allow_keys.clone(),
            proxies: self.allow_proxies.clone(),
            commands: self.allow_commands,
        };
        let restricts = policy.endpoints.len() + policy.keys.len() + policy.proxies.len() > 0;
        let sharing = match (token(ADMIN_TOKEN)?, token(WORKER_TOKEN)?) {
            (Some(admin), worker) if worker.as_ref() == Some(&admin) => {
                return Err(Failure::input(format!(
                    "{WORKER_TOKEN} must differ from {ADMIN_TOKEN}"
                )));
            }
            (Some(admin), worker) => Some(Sharing::new(&admin, worker.as_deref(), policy)),
            (None, None) if !restricts => None,
            (None, _) => {
                return Err(Failure::input(format!(
                    "without {ADMIN_TOKEN} anyone may do anything, whatever {WORKER_TOKEN} or an \
                     --allow flag says; set it"
                )));
            }
        };
        Ok(Rules {
            sharing,
            master_key: master_key()?,
            retention: self.retention_days,
            ..Rules::default()
        })
    }
}

/// One that is set but empty is refused too, so that a missing secret cannot turn tokens off.
fn token(variable: &str) -> Result<Option<String>> {
    let Some(token) = std::env::var_os(variable) else { return Ok(None) };
    let token = token.to_string_lossy().trim().to_owned();
    if token.len() < MIN_TOKEN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::input(format!(
            "{variable} must be {MIN_TOKEN_CHARS} or more ASCII characters with no space; \
             `openssl rand -hex 32` makes one"
        )));
    }
    Ok(Some(token))
}

fn days(text: &str) -> std::result::Result<Duration, &'static str> {
    let days = text.parse::<f64>().ok().filter(|days| *days > 0.0 && *days <= 36_500.0);
    let days = days.ok_or("give a number above 0 and up to 36500, or leave it out to keep all")?;
    Ok(Duration::from_secs_f64(days * 86_400.0))
}
