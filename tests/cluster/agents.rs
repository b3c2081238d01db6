//! An agent that stays alive on a worker, and calls the job's model through that worker's proxy.

use lathe_tests::{tickets, wait::eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::{CONCURRENCY, Fixture, id, job};

const ROWS: usize = 60;

/// Two steps, of which the second gives the answer. Each process notes its start and its end.
const AGENT: &str = r#"
import atexit, json, sys, urllib.request

def note(event):
    with open("events", "a") as events:
        print(event, file=events)

def ask(model, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    key = {"Authorization": "Bearer " + model["api_key"]}
    chat = urllib.request.Request(model["base_url"] + "/chat/completions", body, key)
    return json.load(urllib.request.urlopen(chat))["choices"][0]["message"]["content"]

note("start")
atexit.register(note, "end")
for request in map(json.loads, sys.stdin):
    replies = {name: ask(request["model"], text) for name, text in request["components"].items()}
    trace = [{"step": name, "output": reply} for name, reply in replies.items()]
    answer = {"cell": request["cell"], "output": replies["sort"], "trace": trace}
    print(json.dumps(answer), flush=True)
"#;

async fn with_an_agent(lease_seconds: u32, workers: usize) -> Fixture {
    let mut it = Fixture::new(lease_seconds, 1, 0).await;
    it.cluster.project.set_env("PATH", std::env::var("PATH").unwrap());
    (0..workers).for_each(|_| it.cluster.add_worker(""));
    let components = json!({"read": "Read it. {{text}}", "sort": tickets::PROMPT});
    let agent = json!({
        "command": ["python3", "agent.py"], "revision": "1", "persistent": true,
        "concurrency": CONCURRENCY, "expect_usage": "off",
    });
    let job = job(&it.provider).without("prompt").with("prompt.components", components);
    it.project().write("agent.py", AGENT);
    it.project().write_rows(tickets::FILE, tickets::rows(ROWS));
    it.project().write_job(&job.with("agent", agent));
    it
}

#[tokio::test]
async fn a_killed_worker_leaves_no_agent_and_repeats_only_the_chats_in_flight() {
    let mut it = with_an_agent(8, 1).await;
    let eval = it.caught_midway("eval", 41).await;
    it.cluster.workers[0].end(Signal::KILL).await;
    let events = || it.project().read("events");
    let count = |event| events().matches(event).count();
    assert_eq!(count("start"), CONCURRENCY);
    eventually("the agents' end", async || (count("end") == CONCURRENCY).then_some(())).await;

    it.provider.release();
    it.cluster.add_worker("");
    let run = eval.finish().await.exits(0).json();
    assert_eq!([&run["cells"]["correct"], &run["cells"]["incorrect"]], [ROWS / 4, 3 * ROWS / 4]);
    assert_eq!(it.provider.calls(), 2 * ROWS + CONCURRENCY);
    let cells = it.project().run(&format!("export {} --format jsonl", id(&run))).await.exits(0);
    assert!(cells.json_lines().iter().all(|cell| cell["trace"][1]["step"] == "sort"));
}

#[tokio::test]
async fn a_cap_holds_its_chats_on_every_worker() {
    let it = with_an_agent(15, 2).await;
    let output = it.project().run("eval --json --set budget.max_calls=70").await.exits(4);
    let run = output.says("leaves out the agent's own calls").json();
    let booked = run["usage"]["calls"].as_u64().unwrap() as usize;
    assert!(run["reason"] == "budget" && (it.provider.calls()..=70).contains(&booked), "{run}");

    let run = it.project().json("eval").await;
    assert_eq!([&run["cells"]["correct"], &run["cells"]["failed"]], [ROWS / 4, 0]);
    assert_eq!(it.provider.calls(), 2 * ROWS);
}
