//! Each page is followed from top to bottom in one shell, as its reader would.
//!
//! The folder starts with some tickets and the job that `lathe init` writes for them. A `toml` block
//! replaces tables of that job, which `lathe plan` must then accept. An `output` block must have been
//! printed. A block under `<!-- not run: REASON -->` is passed over.

use std::{env, os::unix::fs::symlink};

use lathe_tests::{
    manual::{CHECKOUT, Page, pages},
    project::{Process, Project},
    provider::Provider,
    services::free_port,
};
use tokio::process::Command;
use toml_edit::DocumentMut;

use super::models::{self, ADVICE, TICKETS};

/// The cluster's tests follow this one, since they can hold its run still.
const ELSEWHERE: &str = "docs/api.md";
const VENDORS: [&str; 6] =
    ["OPENAI", "DEEPSEEK", "ANTHROPIC", "AZURE_OPENAI", "OPENROUTER", "GEMINI"];

/// `job` goes round `bin/lathe`, so that a model's table is checked as it is written.
const PRELUDE: &str = r#"
trap 'for server in $(jobs -p); do kill "$server"; done; wait' EXIT
job() {
  cp "block-$1.toml" lathe.toml
  "$REAL_LATHE" plan $(grep -q '^\[agent\]' lathe.toml && echo --eval)
}
"#;

/// A checkout with some code, in which `prompt.txt` has been changed for the better.
const REPOSITORY: &str = r#"
mkdir src && echo 'fn main() {}' > src/main.rs
echo '{{text}}' > prompt.txt
if block=$(grep -ls prompt.txt block-*.toml); then cp "$block" lathe.toml; fi
git init --quiet && git add prompt.txt lathe.toml
git -c user.name=Test -c user.email=test@example.com commit --quiet --message Start
git update-ref refs/remotes/origin/main HEAD
printf '%s\n{{text}}\n' "$ADVICE" > prompt.txt
"#;

fn needs_tools(page: &Page) -> bool {
    ["jq ", "git ", "lathe ci ", "openssl "].iter().any(|tool| page.script().contains(tool))
}

#[tokio::test]
async fn the_pages_work_as_written() {
    follow_those(|page| !needs_tools(page)).await;
}

#[tokio::test]
#[ignore = "needs curl, jq, git and openssl on PATH; .ci/run runs it"]
async fn so_do_those_that_use_other_tools() {
    follow_those(needs_tools).await;
}

async fn follow_those(is_chosen: fn(&Page) -> bool) {
    let mut pages = pages();
    pages.retain(|page| page.name != ELSEWHERE && !page.script().is_empty() && is_chosen(page));
    assert!(!pages.is_empty());
    for page in pages {
        follow(&page).await;
    }
}

async fn follow(page: &Page) {
    let (project, provider) = (furnished(page).await, Provider::start(models::script()).await);
    let [address, http] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let script = page.script().replace("127.0.0.1:7600", &address).replace("127.0.0.1:7601", &http);
    let repository =
        if script.contains("git ") || script.contains("lathe ci ") { REPOSITORY } else { "" };
    let bin = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/embedded/manual/bin");

    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", &[PRELUDE, repository, &script].concat()]);
    shell.current_dir(project.path("")).env_clear();
    shell.envs(VENDORS.map(|vendor| (format!("{vendor}_API_KEY"), "no-key")));
    shell.envs([
        ("PATH", &*format!("{bin}:{}", env::var("PATH").unwrap())),
        ("REAL_LATHE", env!("CARGO_BIN_EXE_lathe")),
        ("FAKE_URL", &provider.url()),
        ("ADVICE", ADVICE),
        ("LATHE_LISTEN", &address),
        ("LATHE_HTTP", &http),
        // A page that names another vendor's model fails here, and calls nobody.
        ("HTTPS_PROXY", &provider.url()),
    ]);
    let output = Process::start(shell).finish().await;
    assert_eq!(output.code, Some(0), "{}: {output}", page.name);
    for block in page.blocks.iter().filter(|block| block.language == "output") {
        assert!(
            output.stdout.contains(&block.code),
            "{}: no {} in {output}",
            page.name,
            block.code
        );
    }
}

async fn furnished(page: &Page) -> Project {
    let project = Project::new(env!("CARGO_BIN_EXE_lathe"));
    symlink(format!("{CHECKOUT}/examples"), project.path("examples")).unwrap();
    project.write("tickets.csv", TICKETS.split_inclusive('\n').take(61).collect::<String>());
    project.run("init tickets.csv --out usual.toml").await.exits(0);
    let usual: DocumentMut = project.read("usual.toml").parse().unwrap();
    if !page.script().contains("lathe init") {
        project.write("lathe.toml", usual.to_string());
    }
    for (place, block) in page.blocks.iter().enumerate().filter(|it| it.1.language == "toml") {
        let tables: DocumentMut = block.code.parse().unwrap();
        let is_replaced =
            |key: &str| tables.contains_key(key) || key == "model" && tables.contains_key("agent");
        let mut job = usual.clone();
        job.retain(|key, _| !is_replaced(key));
        job.extend(tables.iter().map(|(key, item)| (key, item.clone())));
        project.write(&format!("block-{place}.toml"), job.to_string());
    }
    project
}
