//! The files that a user's command names, which are part of its identity.
//!
//! The command line looks for them where the job file is. A coordinator looks for those of any other
//! client's job, since it may share that client's machine.

use std::{
    fs::File,
    io::Read,
    path::{Component, Path},
};

use lathe_domain::{digest::Digest, model::program::FileDigests};

/// Of a larger file, such as a model's weights, only the size and so many bytes are looked at.
const MAX_BYTES: u64 = 16 << 20;

pub fn digests(command: &[String], directory: Option<&str>) -> FileDigests {
    let digested = |name: String| Some((name.clone(), digest(&name, directory)?));
    names(command).into_iter().filter_map(digested).collect()
}

/// `None` unless it is a file that can be read.
pub fn digest(name: &str, directory: Option<&str>) -> Option<String> {
    let path = Path::new(directory.unwrap_or_default()).join(name);
    let size = path.metadata().ok().filter(|found| found.is_file())?.len();
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(Digest::default().with(size.to_le_bytes()).with(bytes).uuid().simple().to_string())
}

/// What may be a file: each argument, the words of a line for a shell, the value of `--flag=value`
/// and the module after `-m`. What the command writes to and an installed interpreter are left out,
/// since they change while its code does not.
fn names(command: &[String]) -> Vec<String> {
    let words: Vec<_> = command.iter().flat_map(|argument| argument.split_whitespace()).collect();
    let mut names = command.to_vec();
    for (before, word) in std::iter::once(&"").chain(&words).zip(&words) {
        let word = word.rsplit('=').next().unwrap_or(word).trim_matches(['"', '\'', ';']);
        match *before {
            "-m" => names.extend([".py", "/__main__.py"].map(|end| word.replace('.', "/") + end)),
            _ if before.ends_with('>') => {}
            _ => names.push(word.into()),
        }
    }
    let is_installed = |path: &Path| {
        path.is_absolute()
            && path.components().nth_back(1) == Some(Component::Normal("bin".as_ref()))
    };
    names.retain(|name| !name.ends_with(".log") && !is_installed(Path::new(name)));
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_its_settings_are_named_and_what_it_writes_is_not() {
        let files = |command: &[&str]| {
            let mut names = names(&Vec::from_iter(command.iter().map(|&word| word.into())));
            names.retain(|name| name.contains('.') && !name.contains([' ', '=']));
            names
        };
        assert_eq!(
            files(&["/usr/bin/python3.12", "agent.py", "--rules=a.json", "calls.log"]),
            ["a.json", "agent.py"]
        );
        assert_eq!(files(&["python", "-m", "app"]), ["app.py", "app/__main__.py"]);
        assert_eq!(files(&["sh", "-c", "node 'run.js' 2>> errors.txt"]), ["run.js"]);
    }
}
