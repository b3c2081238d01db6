//! Holds the names that users type and read to the lists in `compatibility/`.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use clap::{Arg, Command, CommandFactory};
use lathe_domain::{
    dataset::split::Part, model::reply::Flaw, prompt::Language, run::Reason, ticket::TaskKind,
};
use lathe_proto::{
    error::ErrorReason,
    schema::{Form, MessageDescriptor, Spelling, descriptor, spellings},
};
use lathe_telemetry::{metrics::METRICS, rpc};
use lathe_tests::snapshot::assert_listed;
use lathe_workflows::{fusion::Seat, workflow::optimization::StepName};
use serde_json::Value;

use crate::{args::Args, failure::Exit};

#[test]
fn commands_and_flags() {
    let mut lines = Vec::new();
    for (path, command) in commands("lathe".into(), Args::command()) {
        lines.extend(command.get_all_aliases().map(|alias| format!("{path} (alias {alias})")));
        for (place, argument) in (1..).zip(command.get_positionals()) {
            lines.extend(facts(format!("{path} ARGUMENT{place}"), argument));
        }
        for (long, flag) in command.get_arguments().filter_map(|it| Some((it.get_long()?, it))) {
            let value = if flag.get_action().takes_values() { " VALUE" } else { "" };
            lines.extend(facts(format!("{path} --{long}{value}"), flag));
        }
        // So that a new argument that is required shows as a break.
        let required = command.get_arguments().filter(|it| it.is_required_set()).count();
        lines.extend([format!("{path} (requires {required})"), path]);
    }
    assert_listed("commands.txt", lines);
}

#[test]
fn a_flags_variable_is_named_after_it() {
    for (_, command) in commands(String::new(), Args::command()) {
        for flag in command.get_arguments() {
            let Some((long, variable)) = flag.get_long().zip(flag.get_env()) else { continue };
            assert_eq!(variable, &*format!("LATHE_{}", long.to_uppercase().replace('-', "_")));
        }
    }
}

/// Not every one has a flag, so they are found in the source.
#[test]
fn variables() {
    let crates = [
        "cli",
        "coordinator",
        "crates/client",
        "crates/domain",
        "crates/llm",
        "crates/telemetry",
        "crates/vault",
        "worker",
    ];
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let is_variable = |text: &&str| {
        let is_ours = text.starts_with("LATHE_") || text.starts_with("OTEL_");
        (is_ours || text.ends_with("_API_KEY"))
            && text
                .split('_')
                .all(|it| !it.is_empty() && it.bytes().all(|it| it.is_ascii_uppercase()))
    };
    let mut names = Vec::new();
    for file in crates.iter().flat_map(|name| files(workspace.join(name).join("src"))) {
        let source = fs::read_to_string(file).unwrap();
        let product = source.split("#[cfg(test)]\nmod tests").next().unwrap();
        names.extend(product.split('"').filter(is_variable).map(String::from));
    }
    assert_listed("variables.txt", names);
}

#[test]
fn job_keys() {
    fn below(prefix: &str, table: &MessageDescriptor) -> Vec<String> {
        let mut lines = Vec::new();
        for Spelling { name, key, form } in spellings(table) {
            let path = format!("{prefix}{name}");
            let words =
                key.choices().into_iter().filter(|choice| !key.rules.except.contains(&choice.word));
            lines.extend(words.map(|choice| format!("{path} = {:?}", choice.word)));
            if let (Some(inner), Form::Value) = (key.table(), form) {
                lines.extend(below(
                    &format!("{path}{}.", if key.field.is_list() { "[]" } else { "" }),
                    &inner,
                ));
            }
            lines.push(path);
        }
        lines
    }
    assert_listed("job-keys.txt", below("", &descriptor::<lathe_proto::v1::Job>()));
}

/// The words that the descriptor lacks, since they are text or numbers there.
#[test]
fn words() {
    fn of(name: &str, all: &[impl Display]) -> Vec<String> {
        all.iter().map(|word| format!("{name}: {word}")).collect()
    }
    let exits = {
        use Exit::*;
        [Done, Failed, BadInput, GoalUnmet, Stopped, Interrupted]
            .map(|it| format!("{it:?} {}", it as i32))
    };
    let errors = Vec::from_iter(ErrorReason::ALL.iter().map(|it| format!("{it} {:?}", it.code())));
    let lists = [
        of("error", &errors),
        of("exit status", &exits),
        of("flaw", Flaw::ALL),
        of("language", Language::ALL),
        of("reason", Reason::ALL),
        of("seat", Seat::ALL),
        of("split", Part::ALL),
        of("step", StepName::ALL),
        of("task kind", TaskKind::ALL),
    ];
    assert_listed("words.txt", lists.concat());
}

#[test]
fn helm_values() {
    fn keys(prefix: &str, schema: &Value) -> Vec<String> {
        let below = |(key, inner)| {
            let path = format!("{prefix}{key}");
            keys(&format!("{path}."), inner).into_iter().chain([path])
        };
        schema["properties"].as_object().into_iter().flatten().flat_map(below).collect()
    }
    let schema = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm/values.schema.json");
    let schema = fs::read_to_string(schema).unwrap().parse().unwrap();
    assert_listed("helm-values.txt", keys("", &schema));
}

#[test]
fn metrics() {
    rpc::announce(&["GetRun".into()]);
    let page = METRICS.render();
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    // A histogram's buckets may change.
    let samples = page.lines().filter(|it| !it.starts_with('#') && !it.contains("_bucket{"));
    let series = samples.filter_map(|line| Some(line.rsplit_once(' ')?.0));
    assert_listed("metrics.txt", types.chain(series).map(String::from));
}

/// A command and all below it, each with the words that lead to it.
fn commands(path: String, command: Command) -> Vec<(String, Command)> {
    let below =
        command.get_subcommands().flat_map(|it| commands(format!("{path} {it}"), it.clone()));
    let mut all = Vec::from_iter(below);
    // Building adds the arguments that are deferred, and would add `--help` too.
    let mut command = command.disable_help_flag(true).disable_version_flag(true);
    command.build();
    all.push((path, command));
    all
}

/// A line for each thing that a script may rely on.
fn facts(name: String, argument: &Arg) -> Vec<String> {
    let mut facts = Vec::from_iter(argument.get_short().map(|short| format!("short -{short}")));
    facts.extend(argument.get_env().map(|it| format!("variable {}", it.display())));
    facts.extend(argument.get_default_values().iter().map(|it| format!("default {it:?}")));
    if argument.get_action().takes_values() {
        let words = argument.get_possible_values();
        facts.extend(words.iter().map(|it| format!("may be {}", it.get_name())));
    }
    facts.iter().map(|fact| format!("{name} ({fact})")).chain([name.clone()]).collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}
