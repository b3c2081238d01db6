//! The reference of commands is written from their help, and every command in the manual parses.

use std::{collections::HashMap, env, fs};

use clap::{Arg, Command, CommandFactory, error::ErrorKind};
use lathe_tests::manual::{Page, pages};

use crate::args::Args;

const MARK: &str = "<!-- The rest is written from --help: `make manual`. -->\n";

/// Each argument with its meaning, and the command under which that is given.
type Seen = HashMap<(String, String), String>;

#[test]
fn the_reference_is_the_help() {
    let page = Page::read("docs/reference/cli.md");
    let (start, _) = page.text.split_once(MARK).unwrap();
    let root = Args::command();
    let mut seen = Seen::new();
    let global = table("lathe", &root, &mut seen);
    let commands: String =
        root.get_subcommands().map(|it| section("lathe", it, &mut seen)).collect();
    let text = format!("{start}{MARK}\nEvery command takes these:\n{global}{commands}");
    match env::var_os("WRITE_MANUAL") {
        Some(_) => fs::write(page.path(), text).unwrap(),
        None => assert!(page.text == text, "{} is stale; run `make manual`", page.name),
    }
}

fn section(parent: &str, command: &Command, seen: &mut Seen) -> String {
    let name = format!("{parent} {}", command.get_name());
    if command.has_subcommands() {
        return command.get_subcommands().map(|it| section(&name, it, seen)).collect();
    }
    format!("\n### {name}\n\n{}.\n{}", command.get_about().unwrap(), table(&name, command, seen))
}

/// An argument is explained once, and later commands refer to that.
fn table(name: &str, command: &Command, seen: &mut Seen) -> String {
    let (mut rows, mut known) = (String::new(), Vec::<(String, Vec<String>)>::new());
    for (argument, help) in command.get_arguments().filter(|it| !it.is_hide_set()).map(row) {
        let first = seen.entry((argument.clone(), help.clone())).or_insert(name.into());
        let short = argument.split(", ").next().unwrap().to_owned();
        match known.iter_mut().find(|(command, _)| command == first) {
            _ if first == name => rows += &format!("| {argument} | {help} |\n"),
            Some((_, arguments)) => arguments.push(short),
            None => known.push((first.clone(), vec![short])),
        }
    }
    let link = |it: &str| format!("[`{}`](#{})", &it["lathe ".len()..], it.replace(' ', "-"));
    let known =
        known.iter().map(|(first, all)| format!("{} as for {}", all.join(", "), link(first)));
    let mut text = match Vec::from_iter(known).join("; ") {
        known if known.is_empty() => known,
        known => format!("It takes {known}.\n"),
    };
    if !rows.is_empty() {
        text += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    text
}

fn row(arg: &Arg) -> (String, String) {
    let takes_value = arg.get_action().takes_values();
    let value = arg.get_value_names().map_or(arg.get_id().as_str(), |names| &names[0]);
    let value = value.to_uppercase();
    let mut name = match arg.get_long() {
        Some(flag) if takes_value => format!("`--{flag} {value}`"),
        Some(flag) => format!("`--{flag}`"),
        None if arg.is_required_set() => format!("`{value}`"),
        None => format!("`[{value}]`"),
    };
    name.extend(arg.get_env().map(|variable| format!(", `{}`", variable.display())));
    let mut help = arg.get_help().expect("every argument has help").to_string();
    if takes_value {
        let defaults = arg.get_default_values().iter().filter(|it| !it.is_empty());
        help.extend(defaults.map(|it| format!(" [default: {}]", it.display())));
        for value in arg.get_possible_values() {
            let meaning = value.get_help().map(|it| format!(": {it}")).unwrap_or_default();
            help += &format!("<br>`{}`{meaning}", value.get_name());
        }
    }
    (name, help)
}

#[test]
fn every_command_that_is_not_run_parses() {
    let mut faults = Vec::new();
    for page in pages() {
        let excused = page.blocks.iter().filter(|block| block.is_excused);
        let code = excused.map(|block| block.code.replace("\\\n", "")).collect::<String>();
        let whole = code.lines().map(|line| (line, true));
        for (line, is_whole) in whole.chain(page.spans.iter().map(|span| (&**span, false))) {
            let Some(kind) = line.starts_with("lathe ").then(|| fault(line)).flatten() else {
                continue;
            };
            // In a sentence, a command may be named without its arguments.
            let is_partial = matches!(
                kind,
                ErrorKind::MissingRequiredArgument
                    | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            );
            if is_whole || !is_partial {
                faults.push(format!("{}: {line}: {kind}", page.name));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn fault(line: &str) -> Option<ErrorKind> {
    let words = shlex::split(line).unwrap().into_iter();
    let words = words.take_while(|word| !["|", ">", "&", "&&"].contains(&word.as_str()));
    let kind = Args::command().try_get_matches_from(words).err()?.kind();
    (!matches!(kind, ErrorKind::DisplayHelp | ErrorKind::DisplayVersion)).then_some(kind)
}

#[test]
fn every_flag_in_a_sentence_exists() {
    fn takes(command: &Command, flag: &str) -> bool {
        command.get_arguments().any(|arg| arg.get_long() == Some(flag))
            || command.get_subcommands().any(|it| takes(it, flag))
    }
    let mut root = Args::command();
    root.build();
    // The bridges' options are Python's, and the changelog names flags that are gone.
    let exempt = ["docs/how-to/compare.md", "CHANGELOG.md"];
    for page in pages().iter().filter(|page| !exempt.contains(&&*page.name)) {
        for flag in page.spans.iter().filter_map(|it| it.strip_prefix("--")?.split(' ').next()) {
            assert!(takes(&root, flag), "{}: --{flag}", page.name);
        }
    }
}
