//! `lathe fuse`.

use std::{
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use lathe_client::{evidence, job_file::JobFile, prepare::Prepared};
use lathe_domain::{invalid::listed, model::catalog::SMALL, run::Kind, text::clip};
use lathe_llm::Keys;
use lathe_proto::{v1, word::Word};
use lathe_workflows::{
    fusion::{Capability, Profile},
    job::Job,
};

use super::start::{self, Following, JobArgs, check_keys, launch};
use crate::{
    backend::Backend,
    display::{log, text::inline},
    failure::{Exit, Failure, Result},
    global::Global,
};

const USUAL_JOB: &str = "lathe.toml";
/// With its evidence, a job must fit one gRPC message.
const MAX_TEXT_BYTES: usize = 512 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// What to answer or to review; left out, or as "-", it is read from standard input
    question: Option<String>,
    /// The job file that names the models [default: lathe.toml]
    #[arg(long, value_name = "FILE")]
    job: Option<PathBuf>,
    /// "brainstorm" answers the question, and "validate" finds defects in the evidence
    #[arg(long)]
    profile: Option<Profile>,
    /// "reason" shows the models all the evidence, and "inspect" gives them tools to read it
    #[arg(long)]
    capability: Option<Capability>,
    /// Attach a text file, or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    evidence: Vec<PathBuf>,
    /// Background for the question
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    /// Set a key of the job file, as in fusion.quorum=2
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Ask again, even if this question has been answered
    #[arg(long)]
    fresh: bool,
    /// With a server: return at once, and leave the run going
    #[arg(long)]
    detach: bool,
}

pub async fn fuse(global: &Global, args: Args) -> Result<Exit> {
    let question = match args.question.clone().filter(|question| question != "-") {
        Some(question) => question,
        None => standard_input()?,
    };
    let path = args.job.clone().unwrap_or(USUAL_JOB.into());
    let start = start::Args {
        job: JobArgs { path, set: args.set.clone(), fresh: args.fresh },
        following: Following { check: false, detach: args.detach },
    };
    launch(global, Kind::Fusion, &start, async |keys: &Keys| {
        let (file, job) = job(&args, &start.job.path, question)?;
        let checked = Job::try_from(job.clone()).map_err(|invalid| match &*invalid.field {
            "fusion.question" | "fusion.evidence" => Failure::input(invalid.message),
            _ => file.refuse(&invalid).into(),
        })?;
        check_keys(global, Kind::Fusion, &checked, keys)
            .map_err(|invalid| file.refuse(&invalid))?;
        Ok((Prepared::without_rows(file, job, checked), Backend::open(global).await?))
    })
    .await
}

fn standard_input() -> Result<String> {
    if io::stdin().is_terminal() {
        log::note("Type the question, and end it with Ctrl-D.");
    }
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Failure::input(format!("cannot read standard input: {error}")))?;
    check_length(bytes.len())?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| Failure::input("standard input is not text; give the question as UTF-8"))
}

/// The job file with the flags laid over it, and less what only a search has use for.
fn job(args: &Args, path: &Path, question: String) -> Result<(JobFile, v1::Job)> {
    let (file, job, _) = match args.job.is_some() || path.exists() {
        true => JobFile::load(path, &args.set)?,
        false if args.set.is_empty() => {
            return Err(Failure::input(format!(
                "there is no lathe.toml to name a model; give --job FILE, or --set model.name={}",
                SMALL.name
            )));
        }
        false => JobFile::parse(path, String::new(), &args.set)?,
    };
    let mut spec = job.fusion.unwrap_or_default();
    spec.profile = args.profile.map_or(spec.profile, v1::Profile::number);
    spec.capability = args.capability.map_or(spec.capability, v1::Capability::number);
    spec.context = args.context.clone().or(spec.context);
    check_length(question.len() + spec.context().len())?;
    for path in &args.evidence {
        evidence::attach(&mut spec, Path::new(""), path).map_err(Failure::input)?;
    }
    if !spec.left_out.is_empty() {
        log::note(&format!("Left out as hidden, ignored or linked: {}.", listed(&spec.left_out)));
    }
    let question = question.trim().trim_start_matches('\u{feff}');
    let names = [job.name, inline(&clip(question, 48)), "fusion".into()];
    let job = v1::Job {
        name: names.into_iter().find(|name| !name.trim().is_empty()).unwrap_or_default(),
        dataset: job.dataset.map(|it| v1::DatasetSpec { seed: it.seed, ..Default::default() }),
        model: job.model,
        budget: job.budget,
        tags: job.tags,
        fusion: Some(v1::FusionSpec { question: Some(question.into()), ..spec }),
        ..Default::default()
    };
    Ok((file, job))
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes <= MAX_TEXT_BYTES {
        return Ok(());
    }
    Err(Failure::input(format!(
        "the question and its context are longer than {} KiB; attach long texts with --evidence",
        MAX_TEXT_BYTES >> 10
    )))
}
