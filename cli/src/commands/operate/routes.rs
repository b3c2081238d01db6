//! `lathe deploy` and `lathe route`.

use std::io::{self, BufWriter, Write};

use futures::TryStreamExt;
use lathe_client::{Client, bundle, job_file::Overrides, pages, request_id, route};
use lathe_domain::text::{clip, count, number, short};
use lathe_proto::v1::{self, change_route_request::Change as Asked};
use serde_json::json;

use super::{Change, listing, or_dash, show, when};
use crate::{
    backend::Backend,
    display::{self, line, log, text::inline},
    failure::{Failure, Result},
    global::Global,
};

const EVENTS_SHOWN: i32 = 10;

#[derive(clap::Args)]
pub struct Deploy {
    /// A search, an experiment or a version, by its id; or a bundle's file
    id: String,
    /// The route's name, which callers give as their model. The first deployment makes it
    #[arg(long, value_name = "NAME")]
    route: String,
    /// Make it the canary, for this share of the callers, like 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    canary: Option<f64>,
    /// Make it a canary whose answers go only to the log; by default for every caller
    #[arg(long)]
    shadow: bool,
    /// Promote the canary once it is proved better, and withdraw it once it is proved worse
    #[arg(long)]
    auto: bool,
    /// Say how the model is reached, as in model.concurrency=64
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Deploy it even if it has been proved worse than the version in production
    #[arg(long)]
    force: bool,
    /// Why, for the route's history
    #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
    reason: String,
}

#[derive(clap::Args)]
pub struct Named {
    /// The route's name
    name: String,
    /// Why, for the route's history
    #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
    reason: String,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List routes
    List,
    /// Show a route's lanes, its canary's test and its latest changes
    Show {
        /// The route's name
        name: String,
    },
    /// Put the canary in production
    Promote {
        #[command(flatten)]
        route: Named,
        /// Even if it has been proved worse
        #[arg(long)]
        force: bool,
    },
    /// Withdraw the canary or, with none, go back to the version before
    Rollback(Named),
    /// Answer no more requests, until a version is deployed to it
    Stop(Named),
    /// Change a route's settings
    Set {
        #[command(flatten)]
        route: Named,
        /// How long a request may take [at first: 30]
        #[arg(long, value_name = "N")]
        deadline_seconds: Option<u32>,
        /// The most that it may spend in a day, or none
        #[arg(long, value_name = "USD")]
        daily_cap: Option<Change<f64>>,
        /// Delete requests' text after so many days, or none for never. With 0, no text is kept
        #[arg(long, value_name = "N")]
        keep_text_days: Option<Change<u16>>,
        /// The roles that may change it: admin, or editor,admin
        #[arg(long, value_delimiter = ',', value_name = "ROLES")]
        deployers: Vec<String>,
    },
    /// Print a route's requests with their labels, a JSON object a line
    Export {
        /// The route's name
        name: String,
    },
    /// Delete one user's requests, with their labels
    Forget {
        /// The route's name
        name: String,
        /// As the requests gave it
        #[arg(long)]
        user: String,
    },
    /// Delete a stopped route, with its history, requests and labels
    Delete {
        /// The route's name
        name: String,
    },
}

fn share(text: &str) -> std::result::Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|it| *it > 0.0 && *it <= 1.0)
        .ok_or("give a share above 0 and up to 1, like 0.1, or a percentage, like 10%")
}

pub async fn deploy(global: &Global, args: Deploy) -> Result<()> {
    let access = Some(Overrides::read(&args.set, &["model", "retrieval.embedder"])?.access);
    let client = &Backend::with_version(global, &args.id).await?.client;
    let version = bundle::version(client, &args.id, &log::notice).await?.id;
    let deployment = v1::Deployment {
        version,
        access,
        canary: args.canary,
        shadow: args.shadow,
        automatic: args.auto,
    };
    change(
        global,
        client,
        Named { name: args.route, reason: args.reason },
        Asked::Deploy(deployment),
        args.force,
    )
    .await
}

pub async fn route(global: &Global, command: Command) -> Result<()> {
    let client = &Backend::existing(global).await?.client;
    match command {
        Command::List => list(global, client).await,
        Command::Show { name } => show_one(global, client, name).await,
        Command::Promote { route, force } => {
            change(global, client, route, Asked::Promote(true), force).await
        }
        Command::Rollback(route) => {
            change(global, client, route, Asked::Rollback(true), false).await
        }
        Command::Stop(route) => change(global, client, route, Asked::Stop(true), false).await,
        Command::Set { route, deadline_seconds, daily_cap, keep_text_days, deployers } => {
            if daily_cap.is_some_and(|it| it.0.is_some_and(|cap| cap < 0.0)) {
                return Err(Failure::input("--daily-cap: give 0 or more, or none"));
            }
            let daily_cap_usd = daily_cap.map(|it| it.0.unwrap_or(-1.0));
            let keep_text_days = keep_text_days.map(|it| it.0.map_or(-1, i32::from));
            let settings =
                v1::RouteSettings { deadline_seconds, daily_cap_usd, keep_text_days, deployers };
            change(global, client, route, Asked::Configure(settings), false).await
        }
        Command::Export { name } => {
            let request = v1::ListRequestsRequest { name, page_size: 1000, ..Default::default() };
            let (mut pages, mut lines) =
                (pages!(client, routes.list_requests, request), BufWriter::new(io::stdout()));
            while let Some(page) = pages.try_next().await? {
                page.requests.iter().try_for_each(|it| line(&mut lines, &json!(it).to_string()))?;
            }
            Ok(lines.flush()?)
        }
        Command::Forget { name, user } => {
            let requests =
                route!(client, forget_user, v1::ForgetUserRequest { name, user }).await?.requests;
            show(
                global,
                &json!({"requests": requests}),
                &format!("Deleted {}.", count(requests, "request")),
            )
        }
        Command::Delete { name } => {
            route!(client, delete_route, v1::DeleteRouteRequest { name: name.clone() }).await?;
            show(global, &json!({"name": name}), &format!("Deleted the route {name}."))
        }
    }
}

async fn change(
    global: &Global,
    client: &Client,
    Named { name, reason }: Named,
    change: Asked,
    force: bool,
) -> Result<()> {
    let is_deployment = matches!(change, Asked::Deploy(_));
    let request = v1::ChangeRouteRequest {
        name,
        change: Some(change),
        reason,
        force,
        request_id: request_id(),
    };
    let response = route!(client, change_route, request).await?;
    response.warnings.iter().for_each(|warning| log::warning(warning));
    let route = response.route.clone().unwrap_or_default();
    let unknown = is_deployment
        .then(|| "No test has compared it with a version that was in production here.".into());
    let lines = response
        .precedent
        .as_ref()
        .map(v1::Precedent::describe)
        .or(unknown)
        .into_iter()
        .chain(display::route::state(&route));
    let mut json = json!(route);
    json["precedent"] = json!(response.precedent);
    show(global, &json, &Vec::from_iter(lines).join("\n"))
}

async fn list(global: &Global, client: &Client) -> Result<()> {
    let pages = pages!(client, routes.list_routes, v1::ListRoutesRequest::default());
    let routes = pages.map_ok(|page| page.routes).try_concat().await?;
    let row = |route: &v1::Route| {
        let [production, canary] = [&route.production, &route.canary]
            .map(|lane| or_dash(lane.as_ref().map(|it| short(&it.version))));
        let (state, lane) = (
            if route.stopped { "stopped" } else { "serving" },
            route.production.clone().unwrap_or_default(),
        );
        vec![
            route.name.clone(),
            state.into(),
            production,
            inline(&clip(&lane.model, 40)),
            number(lane.requests),
            canary,
        ]
    };
    show(
        global,
        &routes,
        &listing("<<<<><", "NAME,STATE,PRODUCTION,MODEL,REQUESTS,CANARY", routes.iter().map(row)),
    )
}

async fn show_one(global: &Global, client: &Client, name: String) -> Result<()> {
    let route = route!(client, get_route, v1::GetRouteRequest { name: name.clone() })
        .await?
        .route
        .unwrap_or_default();
    let page_size = if global.json { 1_000 } else { EVENTS_SHOWN };
    let events = route!(
        client,
        list_route_events,
        v1::ListRouteEventsRequest { name, page_size, ..Default::default() }
    )
    .await?
    .events;
    let row = |event: &v1::RouteEvent| {
        let versions =
            [short(&event.production).into(), or_dash(event.canary.as_deref().map(short))];
        let what = [
            when(event.time.map(|it| it.seconds)),
            or_dash(event.actor.as_ref()),
            event.action.replace('_', " "),
        ];
        what.into_iter().chain(versions).chain([inline(&clip(&event.reason, 60))]).collect()
    };
    let history =
        listing("<<<<<<", "TIME,BY,CHANGE,PRODUCTION,CANARY,REASON", events.iter().map(row));
    let mut json = json!(route);
    json["events"] = json!(events);
    show(global, &json, &format!("{}\n\n{history}", display::route::in_full(&route)))
}
