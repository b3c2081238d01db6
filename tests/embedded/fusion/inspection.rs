//! Slots with tools, and the validate profile.

use lathe_domain::digest::sha256;
use lathe_tests::{
    council::{self, ANSWER, EVALUATOR, MERGER, SLOTS, has_tools, review, tool_results},
    provider::{Request, Response},
};
use serde_json::{Value, json};

use super::{READ, VALIDATE, artifacts, except, parsed, reviewers, scene};
use crate::scene::{assert_has, each};

const INSPECT: &str = "fuse How? --capability inspect --evidence pay.txt";
const NUMBERED: &str = "1: def pay(total):\n2:     return total / 0\n";

#[tokio::test]
async fn findings_come_from_the_evaluators_groups_and_only_slots_get_tools() {
    let scene = scene(reviewers, |job| job).await;
    let run = scene.json(VALIDATE).await;
    assert_has(
        &run["findings"],
        json!([
            {"severity": "critical", "summary": "Divides by zero."},
            {"severity": "minor", "summary": "No docstring."},
        ]),
    );
    let first = run["seats"][0]["label"].as_str().unwrap();
    assert_eq!(run["findings"][0]["finding_ids"].as_array().unwrap().len(), 3);
    assert_eq!(run["findings"][1]["finding_ids"], json!([format!("{first}-F001")]));

    let turns = scene.requests_to(SLOTS[0]);
    assert!(!turns[0].transcript().contains("total / 0"));
    let names = each(&turns[0].body["tools"], "/function/name");
    assert_eq!(names, json!(["list", "find", "search", "read"]));
    assert_eq!(tool_results(&turns[1]), [NUMBERED]);
    assert_eq!(turns[1].body["messages"][3]["tool_call_id"], "c0");
    assert!([EVALUATOR, MERGER].iter().all(|it| !has_tools(&scene.requests_to(it)[0])));

    let log = &artifacts(&scene, &run).await["slot-1/attempt-1/tools-01.json"];
    let entry = json!({
        "ordinal": 1,
        "tool": "read",
        "status": "ok",
        "arguments_sha256": sha256(READ.1),
        "result_bytes": NUMBERED.len(),
        "result_sha256": sha256(NUMBERED),
    });
    assert_has(&parsed(log), json!([entry]));
    assert!(!log.contains("pay"));
}

#[tokio::test]
async fn a_review_and_an_accounting_each_get_their_repair() {
    let script = |request: &Request| match (request.model(), request.schema()) {
        ("pike", None) if !tool_results(request).is_empty() => Response::text("Looks broken."),
        (EVALUATOR, _) if request.messages().count() == 2 => {
            let mut evaluation = council::evaluation(request);
            evaluation["validation_accounting"]["groups"] = json!([]);
            Response::json(evaluation)
        }
        _ => reviewers(request),
    };
    let scene = scene(script, |job| job).await;
    let run = scene.json(VALIDATE).await;
    assert_eq!(each(&run["seats"], "/attempts"), json!([1, 1, 2, 2, 1]));
    let repair = &scene.requests_to("pike")[2];
    assert!(!has_tools(repair) && repair.transcript().contains("total / 0"));
    let repair = &scene.requests_to(EVALUATOR)[1];
    assert!(repair.question().contains("A-F001 is included, and in 0 groups, not one"));
}

#[tokio::test]
async fn no_findings_is_a_result() {
    let script = |request: &Request| match council::slot(request) {
        Some(_) if !tool_results(request).is_empty() => Response::json(review(&[])),
        _ => reviewers(request),
    };
    scene(script, |job| job).await.run(VALIDATE).await.exits(0).says("No findings.");
}

#[tokio::test]
async fn a_review_of_unread_evidence_is_set_aside_and_the_slot_is_sent_the_evidence() {
    // The first slot calls no tool, the second only lists, and the third reads what is not there.
    let calls = [None, Some(("list", "{}")), Some(("read", r#"{"name": "other.txt"}"#))];
    let script = move |request: &Request| match council::slot(request).map(|slot| calls[slot]) {
        Some(_) if request.transcript().contains("total / 0") => reviewers(request),
        Some(Some(call)) if tool_results(request).is_empty() => Response::tool_calls(&[call]),
        Some(_) => Response::json(review(&[("high", "Made up.")])),
        None => council::models(request),
    };
    let scene = scene(script, |job| job).await;
    scene.run(VALIDATE).await.exits(0).says("Divides by zero.").says("slot-2 read no evidence");
    assert!(!scene.requests_to(EVALUATOR)[0].transcript().contains("Made up."));
}

#[tokio::test]
async fn a_draft_need_not_read_and_is_pointed_out() {
    let scene = scene(council::models, |job| job).await;
    scene.run(INSPECT).await.exits(0).says("slot-2 answered without reading");
}

#[tokio::test]
async fn a_bad_call_is_a_tool_error_and_only_the_evidence_can_be_read() {
    let scene = scene(council::models, |job| job).await;
    std::fs::create_dir(scene.path("src")).unwrap();
    scene.write("src/a.py", "attached");
    for name in ["diary.txt", "src/.env"] {
        scene.write(name, "private");
    }
    std::os::unix::fs::symlink(scene.path("diary.txt"), scene.path("src/link")).unwrap();
    let absolute = json!({"name": scene.path("diary.txt")}).to_string();
    scene.provider.answer_with(except(SLOTS[0], move |request| {
        match tool_results(request).len() {
            0 => Response::tool_calls(&[
                ("list", "{}"),
                ("read", r#"{"name": "diary.txt"}"#),
                ("read", r#"{"name": "src/../diary.txt"}"#),
                ("read", &absolute),
                ("read", r#"{"name": "src/.env"}"#),
                ("read", "{broken"),
                ("write", "{}"),
            ]),
            _ => council::models(request),
        }
    }));
    let output = scene.run("fuse How? --capability inspect --evidence src").await;
    output.exits(0).says("Left out as hidden, ignored or linked: \"src/.env\", \"src/link\".");

    let turn = &scene.requests_to(SLOTS[0])[1];
    let results = tool_results(turn);
    assert_eq!((results.len(), results[0]), (7, "src/a.py (8 bytes)\n"));
    assert!(results[1..].iter().all(|result| result.starts_with("Error: ")), "{results:?}");
    assert!(scene.provider.requests().iter().all(|it| !it.body.to_string().contains("private")));
}

#[tokio::test]
async fn at_any_limit_the_tools_are_withdrawn() {
    let tireless = except(SLOTS[0], |request| match has_tools(request) {
        true => Response::tool_calls(&[("read", r#"{"name": "long.txt"}"#); 2]),
        false => council::models(request),
    });
    let scene = scene(tireless, |job| job).await;
    scene.write("long.txt", "word\n".repeat(2_000));
    let window = r#"fusion.slot=[{name="kestrel",context_window=19000}]"#;
    for (limit, calls, reads) in
        [("fusion.max_model_calls=3", 3, 4), ("fusion.max_tool_calls=1", 2, 1), (window, 2, 2)]
    {
        let before = scene.requests_to(SLOTS[0]).len();
        scene.json(&format!("{INSPECT} --evidence long.txt --set {limit}")).await;
        let turns = scene.requests_to(SLOTS[0]).split_off(before);
        let last = turns.last().unwrap();
        assert!(!has_tools(last) && last.question().ends_with("from what you have read."));
        assert_eq!((turns.len(), last.question().matches("\"result\"").count()), (calls, reads));
    }
}

#[tokio::test]
async fn anthropic_is_offered_tools_and_gets_its_thinking_back() {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "sig"});
    let call =
        |id, name| json!({"type": "tool_use", "id": id, "name": "read", "input": {"name": name}});
    let asking = json!([thinking, call("t1", "pay.txt"), call("t2", "other.py")]);
    let content = asking.clone();
    let claude = except(SLOTS[0], move |request| {
        let content = match request.items().len() {
            1 => content.clone(),
            _ => json!([{"type": "text", "text": "Mend it."}]),
        };
        Response::raw(200, json!({"content": content}))
    });
    let scene = scene(claude, |job| job).await;
    let slot = json!({"name": SLOTS[0], "provider": "anthropic", "base_url": scene.provider.url()});
    scene.write_job(&council::job(&scene.provider).with("fusion.slot", json!([slot])));
    let run = scene.json(INSPECT).await;
    assert_eq!([&run["seats"][0]["draft"], &run["answer"]], ["Mend it.", ANSWER]);

    let body: &Value = &scene.requests_to(SLOTS[0])[1].body;
    assert_has(&body["tools"][3], json!({"name": "read", "input_schema": {"required": ["name"]}}));
    assert_eq!(body["messages"][1], json!({"role": "assistant", "content": asking}));
    let results = json!([
        {"type": "tool_result", "tool_use_id": "t1", "content": NUMBERED, "is_error": false},
        {"type": "tool_result", "tool_use_id": "t2", "is_error": true},
    ]);
    assert_has(&body["messages"][2], json!({"role": "user", "content": results}));
}
