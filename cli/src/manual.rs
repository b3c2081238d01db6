//! Every command and flag in the manual parses. The tests that run it are in `tests/embedded/manual`.

use clap::{Command, CommandFactory, error::ErrorKind};
use lathe_tests::manual::pages;

use crate::args::Args;

#[test]
fn every_argument_has_help() {
    fn check(command: &Command) {
        let bare = command.get_arguments().find(|arg| arg.get_help().is_none());
        assert!(bare.is_none(), "{command}: {bare:?}");
        command.get_subcommands().for_each(check);
    }
    let mut root = Args::command();
    root.build();
    check(&root);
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
    let exempt = ["docs/compare.md", "CHANGELOG.md"];
    for page in pages().iter().filter(|page| !exempt.contains(&&*page.name)) {
        for flag in page.spans.iter().filter_map(|it| it.strip_prefix("--")?.split(' ').next()) {
            assert!(takes(&root, flag), "{}: --{flag}", page.name);
        }
    }
}
