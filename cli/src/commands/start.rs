//! `lathe run` and `lathe eval`.

use lathe_domain::{
    id::DatasetId,
    invalid::Invalid,
    job::{Job, Start as Opening, Strategy},
    model::Role,
    run::Kind,
};
use lathe_proto::{error::as_invalid, v1, word::Word};
use uuid::Uuid;

use crate::{
    args::{Global, Start},
    backend::{Backend, check_detach},
    client::call,
    dataset::{Options, upload::Checked},
    display,
    failure::{Exit, Failure, Result},
    follow::Follower,
    job_file::{Files, JobFile},
    signals::Signals,
};

pub async fn start(global: &Global, kind: Kind, args: &Start) -> Result<Exit> {
    check_detach(global, &args.following)?;
    let mut signals = Signals::catch()?;
    let (file, backend, job) = tokio::select! {
        prepared = prepare(global, kind, args) => prepared?,
        () = signals.next() => return Ok(Exit::Interrupted),
    };

    backend.drive();
    let request = v1::CreateRunRequest {
        kind: v1::Kind::number(kind),
        job: Some(job),
        fresh: args.fresh,
        request_id: Uuid::new_v4().to_string(),
    };
    let response = call!(backend.client, create_run, request).await.map_err(|status| {
        as_invalid(&status).map_or_else(|| Failure::from(status), |invalid| file.refuse(&invalid))
    })?;
    let run = response.run.unwrap_or_default();
    if args.following.detach {
        return display::run(global, &run).map(|()| Exit::Done);
    }
    if !response.created && run.state() == v1::State::Completed {
        display::log::note("This job has run already, so no call is made. --fresh runs it again.");
    }
    let check = args.following.check;
    Follower { global, backend: &backend, signals, is_in_charge: true, check }.follow(run).await
}

/// Checks what can be checked here, the quickest first, and stores the datasets.
async fn prepare(global: &Global, kind: Kind, args: &Start) -> Result<(JobFile, Backend, v1::Job)> {
    let (file, mut job, Files { main, selection, test, layout }) =
        JobFile::load(&args.job, &args.set)?;
    let missing = || Invalid::new("dataset.path", "name the file that holds the rows");
    let main = main.ok_or_else(|| file.refuse(&missing()))?;
    let unread = DatasetId(Uuid::nil()).to_string();
    let dataset = job.dataset.get_or_insert_default();
    dataset.selection = selection.as_ref().map(|_| unread.clone());
    dataset.test = test.as_ref().map(|_| unread.clone());
    dataset.id = unread;
    let checked = Job::try_from(job.clone()).map_err(|invalid| file.refuse(&invalid))?;

    let mut options = Options::new(layout, &checked);
    let dataset = job.dataset.get_or_insert_default();
    let ids = [Some(&mut dataset.id), dataset.selection.as_mut(), dataset.test.as_mut()];
    let mut files = Vec::new();
    for (path, id) in [Some(main), selection, test].into_iter().zip(ids) {
        if let (Some(path), Some(id)) = (path, id) {
            let read = Checked::new(path, options.clone()).await?;
            id.clone_from(&read.id);
            // The later files take this one's spelling of any other column.
            options.columns.extend_from_slice(&read.columns);
            files.push(read);
        }
    }
    // With a server, the keys are in its workers' environment.
    if global.server().is_none() {
        check_keys(kind, &checked).map_err(|invalid| file.refuse(&invalid))?;
    }

    let backend = Backend::open(global).await?;
    for read in files {
        read.upload(&backend.client).await?;
    }
    Ok((file, backend, job))
}

fn check_keys(kind: Kind, job: &Job) -> std::result::Result<(), Invalid> {
    let uses_optimizer = kind == Kind::Optimization
        && (job.search.strategy != Strategy::Examples || job.start == Opening::Dataset);
    for role in [Role::Task].into_iter().chain(uses_optimizer.then_some(Role::Optimizer)) {
        let key = lathe_llm::Client::key(job.model(role));
        key.map_err(|message| Invalid::new(format!("{role}.api_key_env"), message))?;
    }
    Ok(())
}
