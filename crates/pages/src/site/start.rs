//! Starting a run: from a file, from stored rows, or from another run's job.

use std::{path::Path as FilePath, time::Duration};

use axum::{
    extract::{
        Multipart, Path, State,
        multipart::{MultipartError, MultipartRejection},
    },
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use lathe_client::{
    Client, Error, Notices, administer, call,
    draft::{Draft, trial},
    follow::watch,
    request_id,
};
use lathe_domain::{access::Right, prompt::template::Template, run::Kind};
use lathe_proto::{v1, word::Word};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, sync::Notify};
use tonic::Status;

use super::{
    Command, Shared,
    form::Form,
    visit::{Fields, Reply, Visit, attachment},
};
use crate::view::{View, library};

pub const MAX_UPLOAD_BYTES: usize = 200_000_000;
/// Room for the longest prompts, in a script that takes nine bytes a character there.
pub const MAX_FORM_BYTES: usize = 32 << 20;
const TRIAL_PATIENCE: Duration = Duration::from_secs(120);
const ROWS_SHOWN: i32 = 5;

pub async fn choose_file(visit: Visit) -> Reply {
    visit.require(Right::Write)?;
    file_page(&visit, "", None)
}

fn file_page(visit: &Visit, layout: &str, error: Option<String>) -> Reply {
    let code = if error.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    let values = json!({"max_bytes": MAX_UPLOAD_BYTES, "layout": layout, "error": error});
    Ok((code, visit.show(View { template: "upload.html", values })?).into_response())
}

pub async fn upload(visit: Visit, parts: Result<Multipart, MultipartRejection>) -> Reply {
    visit.require(Right::Write)?;
    let parts = parts.map_err(|_| Status::invalid_argument("send the form with its file"))?;
    let folder = tempfile::tempdir().map_err(|error| Status::unavailable(error.to_string()))?;
    // The visitor knows the file by its name alone.
    let unplaced = |text: &str| text.replace(&format!("{}/", folder.path().display()), "");
    let (mut layout, notices) = (String::new(), Notices::default());
    let guess = async {
        let name = receive(parts, folder.path(), &mut layout).await?;
        let hints = Vec::from_iter(layout.lines().filter_map(hint));
        let (client, file) = (&visit.visitor.client, folder.path().join(&name));
        Ok::<_, Error>((
            Draft::guess_file(client, &file, &hints, &|it| notices.add(it)).await?,
            name,
        ))
    };
    let ((draft, inputs), name) = match guess.await {
        Ok(guessed) => guessed,
        Err(error) => return file_page(&visit, &layout, Some(unplaced(&error.message))),
    };
    let mut form = Form::new(Kind::Optimization);
    form.fill(draft, &inputs);
    form.mark_prompt();
    form.0.set("file", &name);
    suggest_model(&visit, &mut form).await?;
    let notices = Vec::from_iter(notices.all().iter().flatten().map(|it| unplaced(it)));
    job_page(&visit, &form, Ok(json!({"notices": notices}))).await
}

/// A line like `sheet = "May"`, as `lathe init --set` takes it.
fn hint(line: &str) -> Option<String> {
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let key = key.trim().trim_start_matches("dataset.");
    (!key.is_empty()).then(|| format!("dataset.{key}={}", value.trim()))
}

/// Saves the form's file in the folder, and returns its name.
async fn receive(
    mut parts: Multipart,
    folder: &FilePath,
    layout: &mut String,
) -> Result<String, Error> {
    let broken = |error: MultipartError| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Error::input(format!(
            "the file is larger than {} MB; take a sample of it, or use the command line",
            MAX_UPLOAD_BYTES / 1_000_000
        )),
        _ => Error::input("the upload broke off; try again"),
    };
    let unwritable = |error| Error::other(format!("cannot keep the file: {error}"));
    let mut saved = None;
    while let Some(mut part) = parts.next_field().await.map_err(broken)? {
        let name = part.file_name().and_then(|it| FilePath::new(it).file_name()?.to_str());
        if let Some(name) = name.filter(|_| saved.is_none()).map(String::from) {
            let mut file = tokio::fs::File::create(folder.join(&name)).await.map_err(unwritable)?;
            while let Some(bytes) = part.chunk().await.map_err(broken)? {
                file.write_all(&bytes).await.map_err(unwritable)?;
            }
            file.flush().await.map_err(unwritable)?;
            saved = Some(name);
        } else if part.name() == Some("layout") {
            *layout = part.text().await.map_err(broken)?;
        }
    }
    saved.ok_or_else(|| Error::input("choose a file"))
}

pub async fn from_dataset(visit: Visit, Path(id): Path<String>) -> Reply {
    visit.require(Right::Write)?;
    let id = library::rows(&visit.visitor.client, &id, 1, "").await?.dataset.unwrap_or_default().id;
    let mut form = Form::new(Kind::Optimization);
    form.0.set("dataset", &id);
    form.mark_prompt();
    let outcome = guess_again(&visit.visitor.client, &mut form).await;
    suggest_model(&visit, &mut form).await?;
    job_page(&visit, &form, outcome).await
}

/// A project that has registered models means them to be used.
async fn suggest_model(visit: &Visit, form: &mut Form) -> Result<(), Status> {
    let first = models(&visit.visitor.client).await?.into_iter().next();
    form.0.set("model.registered", &first.unwrap_or_default());
    Ok(())
}

async fn models(client: &Client) -> Result<Vec<String>, Status> {
    let models = administer!(client, list_models, v1::ListModelsRequest::default()).await?.models;
    Ok(models.into_iter().filter(|it| !it.disabled).map(|it| it.name).collect())
}

pub async fn again(visit: Visit, Path(id): Path<String>) -> Reply {
    let (job, kind) = job_of(&visit, id).await?;
    visit.require(Right::Write)?;
    let mut form = Form::new(kind);
    let draft = Draft::of(&job);
    let mut inputs = job.dataset.unwrap_or_default().inputs;
    for text in ["prompt.system", "prompt.text"].iter().filter_map(|key| draft.get(key)?.as_str()) {
        inputs.extend(Template(text.into()).variables().into_iter().map(String::from));
    }
    inputs.sort();
    inputs.dedup();
    form.fill(draft, &inputs);
    job_page(&visit, &form, Ok(json!({"is_again": true}))).await
}

pub async fn job_file(visit: Visit, Path(id): Path<String>) -> Reply {
    let text = Draft::of(&job_of(&visit, id).await?.0).job_file(None);
    Ok(attachment("lathe.toml", text.map_err(|it| Status::invalid_argument(it.message))?))
}

async fn job_of(visit: &Visit, run: String) -> Result<(v1::Job, Kind), Status> {
    let given = call!(visit.visitor.client, get_job, v1::GetJobRequest { run }).await?;
    match v1::Kind::read("kind", given.kind) {
        Ok(Some(kind)) if kind != Kind::Fusion => Ok((given.job.unwrap_or_default(), kind)),
        _ => Err(Status::failed_precondition("a fusion starts with `lathe fuse`")),
    }
}

/// Takes the step whose button was pressed. With other columns it is the prompt that comes first.
pub async fn submit(State(host): State<Shared>, visit: Visit, body: String) -> Reply {
    visit.require(Right::Write)?;
    let (mut form, client) = (Form(Fields::parse(&body)), &visit.visitor.client);
    let outcome = match form.0.get("step").as_str() {
        _ if form.has_new_columns() => guess_again(client, &mut form).await,
        "try" => try_row(&host, &visit, &form).await,
        "plan" => plan(client, &form).await,
        "download" => {
            let rows = Some(form.0.get("file")).filter(|name| !name.is_empty());
            match form.draft().and_then(|draft| draft.job_file(rows.as_deref())) {
                Ok(text) => return Ok(attachment("lathe.toml", text)),
                Err(error) => Err(error),
            }
        }
        "start" => match start(&host, &visit, &form).await {
            Ok(run) => return Ok(Redirect::to(&format!("/runs/{}", run.id)).into_response()),
            Err(error) => Err(error),
        },
        _ => Ok(json!({})),
    };
    job_page(&visit, &form, outcome).await
}

async fn guess_again(client: &Client, form: &mut Form) -> Result<Value, Error> {
    let (mut draft, notices) = (form.draft()?, Notices::default());
    let (expected, mut inputs) = (form.0.get("expected"), form.0.all("inputs"));
    inputs.retain(|input| *input != expected);
    let (is_own, notify) = (form.has_own_prompt(), |it| notices.add(it));
    let inputs = draft.guess_again(client, (&expected, &inputs), is_own, &notify).await?;
    if !inputs.is_empty() {
        form.fill(draft, &inputs);
        if !is_own {
            form.mark_prompt();
        }
    }
    Ok(json!({"is_guessed": !inputs.is_empty(), "notices": notices.all().unwrap_or_default()}))
}

async fn plan(client: &Client, form: &Form) -> Result<Value, Error> {
    let (file, job) = form.draft()?.job()?;
    // A comparison takes a search for each method, and is forecast as one of them.
    let kind = if form.kind() == Kind::Comparison { Kind::Optimization } else { form.kind() };
    let request =
        v1::PlanRunRequest { kind: v1::Kind::number(kind), job: Some(job), ..Default::default() };
    Ok(json!({"plan": call!(client, plan_run, request).await.map_err(|it| file.refusal(it))?.plan}))
}

fn request(kind: Kind, job: v1::Job) -> v1::CreateRunRequest {
    let kind = v1::Kind::number(kind);
    v1::CreateRunRequest { kind, job: Some(job), fresh: false, request_id: request_id() }
}

async fn start(host: &Shared, visit: &Visit, form: &Form) -> Result<v1::Run, Error> {
    let (file, job) = form.draft()?.job()?;
    host.start(&visit.visitor, request(form.kind(), job)).await.map_err(|it| file.refusal(it))
}

async fn try_row(host: &Shared, visit: &Visit, form: &Form) -> Result<Value, Error> {
    let ((file, job), client) = (form.draft()?.job()?, &visit.visitor.client);
    let job = trial(job, form.0.get("row").trim().parse().unwrap_or(0));
    let started = host.start(&visit.visitor, request(Kind::Experiment, job)).await;
    let id = started.map_err(|it| file.refusal(it))?.id;

    // A run outwaits a provider that is away. Whoever tries a model's address wants to hear at once.
    let is_waiting = Notify::new();
    let on_update = |run: v1::Run| run.waiting.iter().for_each(|_| is_waiting.notify_one());
    tokio::select! {
        watched = watch(client, &id, on_update) => watched?,
        () = is_waiting.notified() => {}
        () = tokio::time::sleep(TRIAL_PATIENCE) => {}
    }
    let run = client.run(&id).await?;
    if run.state() != v1::State::Completed {
        host.command(&visit.visitor, &id, Command::Cancel).await?;
        let silence = "the model has not answered in two minutes".into();
        return Err(Error::input(run.waiting.or(run.message).unwrap_or(silence)));
    }
    let request = v1::SearchRowsRequest { run: id.clone(), ..Default::default() };
    let position =
        call!(client, search_rows, request).await?.rows.first().map_or(0, |it| it.position);
    let row = call!(client, get_row, v1::GetRowRequest { run: id, position }).await?;
    Ok(json!({"trial": {"cell": row.cells.first(), "dispatch": row.dispatch, "usage": run.usage}}))
}

/// The form, with what its last step gave.
async fn job_page(visit: &Visit, form: &Form, outcome: Result<Value, Error>) -> Reply {
    let client = &visit.visitor.client;
    let (code, mut values) = match outcome {
        Ok(values) => (StatusCode::OK, values),
        Err(error) => (StatusCode::BAD_REQUEST, json!({"error": error.message})),
    };
    // Rows that have been deleted meanwhile must not cost the visitor what was typed.
    let rows = library::rows(client, &form.0.get("dataset"), ROWS_SHOWN, "").await;
    values["table"] = rows.map_or(Value::Null, library::table);
    values["form"] = form.values();
    values["models"] = json!(models(client).await?);
    Ok((code, visit.show(View { template: "job.html", values })?).into_response())
}
