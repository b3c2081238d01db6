//! From `lathe init` alone, right answers score all and wrong ones nothing.

use lathe_tests::provider::{Request, Response};
use serde_json::{Value, json};

use super::{asked, evaluate, example};
use crate::scene::{Scene, assert_contains, assert_has};

/// `reply` answers a request rightly or wrongly. Returns what `init` printed, and the right run.
async fn assert_tells_apart(
    scene: &Scene,
    init: &str,
    reply: impl Fn(&Request, bool) -> Response + Clone + Send + Sync + 'static,
) -> (Value, Value) {
    let guess = scene.json(&format!("init --force {init}")).await;
    let mut run = Value::Null;
    for is_right in [false, true] {
        let reply = reply.clone();
        scene.provider.answer_with(move |request| reply(request, is_right));
        run = evaluate(scene).await;
        assert_has(
            &run["metrics"],
            json!({"score": f64::from(is_right), "accuracy": f64::from(is_right)}),
        );
    }
    let shown = guess["preview"]["messages"].as_array().unwrap().iter();
    let shown =
        Vec::from_iter(shown.map(|message| message["content"].as_str().unwrap())).join("\n");
    assert!(
        scene.provider.requests().iter().any(|request| request.transcript() == shown),
        "{shown}"
    );
    (guess, run)
}

#[tokio::test]
async fn sums_with_worked_solutions() {
    let scene = Scene::new().await;
    let row = |n: u32| {
        json!({
            "": n, "question": format!("What do {} boxes of 250 hold?", n + 4), "level": n % 2,
            "ground_truth": format!("{} * 250 = {}\n#### {1}", n + 4, (n + 4) * 250), "rationale": "Multiply.",
        })
    };
    let rows: Vec<_> = (0..20).map(row).collect();
    scene.write_rows("sums.jsonl", rows.clone());
    let (guess, _) = assert_tells_apart(&scene, "sums.jsonl", move |request, is_right| {
        let n = asked(&rows, "question", request)[""].as_u64().unwrap();
        let (boxes, sum) = (n + 4, (n + 4) * 250 + u64::from(!is_right));
        let grouped = format!("{},{:03}", sum / 1000, sum % 1000);
        Response::text(match n % 4 {
            0 => format!("Each holds 250.\n\nAnswer: {sum}"),
            1 => format!("So there are **{grouped}** in the {boxes} boxes."),
            2 => format!("$${boxes} \\times 250 = \\boxed{{{sum}}}$$"),
            _ => format!("They hold {grouped} things in {boxes} boxes."),
        })
    })
    .await;
    assert_has(
        &guess,
        json!({"task": "number", "expected": "ground_truth", "inputs": ["question"]}),
    );
    assert!(!scene.read("lathe.toml").contains("1250"));
}

#[tokio::test]
async fn questions_with_several_right_answers() {
    let scene = Scene::new().await;
    let row = |n| json!({"input": {"question": format!("Who built tower {n}?")}, "answers": {"text": [format!("Mason {n}"), format!("Guild {n}")], "answer_start": [0, 9]}});
    scene.write_rows("towers.jsonl", (10..40).map(row));
    let (guess, _) = assert_tells_apart(&scene, "towers.jsonl", |request, is_right| {
        let n = request.question().rsplit(' ').next().unwrap().trim_end_matches('?');
        Response::text(if is_right {
            format!("It was the **guild {n}**.")
        } else {
            format!("Guild {n}0")
        })
    })
    .await;
    assert_has(
        &guess,
        json!({"task": "phrase", "expected": "answers.text", "inputs": ["input.question"]}),
    );
}

#[tokio::test]
async fn several_labels_a_row() {
    let scene = Scene::new().await;
    example(&scene, "reviews");
    let row = |line: &str| {
        let (start, tags) = line.rsplit_once(',').unwrap();
        json!({"review": start.splitn(3, ',').last().unwrap().trim_matches('"'), "tags": Vec::from_iter(tags.rsplit(';'))})
    };
    let rows: Vec<_> = scene.read("reviews.csv").lines().skip(1).map(row).collect();
    let (guess, run) = assert_tells_apart(&scene, "reviews.csv", move |request, is_right| {
        Response::json(json!({"labels": if is_right { asked(&rows, "review", request)["tags"].clone() } else { json!([]) }}))
    })
    .await;
    assert_has(&guess, json!({"task": "labels", "inputs": ["review"]}));
    let labels = ["battery", "delivery", "price", "sound", "support"];
    assert_eq!(Vec::from_iter(run["metrics"]["classes"].as_object().unwrap().keys()), labels);
    assert_eq!(
        scene.provider.requests()[0].schema().unwrap()["properties"]["labels"]["items"]["enum"],
        json!(labels)
    );
}

#[tokio::test]
async fn invoices() {
    let scene = Scene::new().await;
    let rows = example(&scene, "invoices");
    let (guess, run) = assert_tells_apart(&scene, "invoices.jsonl", move |request, is_right| {
        let mut invoice = asked(&rows, "text", request)["expected"].clone();
        invoice["items"].as_array_mut().unwrap().reverse();
        invoice["date"] = invoice["date"].as_str().unwrap().replace('-', "/").into();
        invoice["total"] = format!("${:.2}", invoice["total"].as_f64().unwrap()).into();
        invoice.sort_all_objects();
        Response::text(if is_right {
            format!("```json\n{invoice:#}\n```")
        } else {
            r#"{"vendor": "Nobody"}"#.into()
        })
    })
    .await;
    assert_eq!(guess["task"], "extraction");
    assert_has(
        &run["metrics"]["fields"],
        json!({"total": {"accuracy": 1.0}, "items.quantity": {"accuracy": 1.0}}),
    );
    let format = scene.provider.requests()[0].format().unwrap()["json_schema"].clone();
    assert_has(
        &format,
        json!({"strict": true, "schema": {"properties": {"order": {"type": ["string", "null"]}, "total": {"type": "number"}}}}),
    );
}

#[tokio::test]
async fn a_fine_tuning_file() {
    let scene = Scene::new().await;
    let rows = example(&scene, "chats");
    let (guess, _) = assert_tells_apart(&scene, "chats.jsonl", move |request, is_right| {
        let roles = Vec::from_iter(request.messages().map(|message| message.role));
        assert_eq!(roles, ["system", "user", "assistant", "user"]);
        let row =
            rows.iter().find(|row| row["messages"][3]["content"] == request.question()).unwrap();
        let team = row["messages"][4]["content"].as_str().unwrap();
        Response::text(if is_right {
            format!("That is **{team}**.")
        } else {
            format!("It is not {team}.")
        })
    })
    .await;
    assert_has(&guess, json!({"task": "label", "expected": "messages"}));
}

#[tokio::test]
async fn tool_calls() {
    let scene = Scene::new().await;
    let rows = example(&scene, "tools");
    scene.run("init --force requests.jsonl").await.exits(2).says("--tools FILE");
    let (_, run) = assert_tells_apart(
        &scene,
        "requests.jsonl --tools tools.json",
        move |request, is_right| {
            assert!(request.body["tools"][1].to_string().contains("Pay back"));
            let calls =
                asked(&rows, "request", request)["expected"].as_array().unwrap().iter().rev();
            let calls: Vec<_> = calls
                .map(|call| (call["name"].as_str().unwrap(), call["arguments"].to_string()))
                .collect();
            match &Vec::from_iter(calls.iter().map(|(name, arguments)| (*name, arguments.as_str())))
                [..]
            {
                _ if !is_right => {
                    Response::tool_calls(&[("refund", r#"{"order": "Z1", "amount": 5}"#)])
                }
                [] => Response::text("You are welcome!"),
                calls => Response::tool_calls(calls),
            }
        },
    )
    .await;
    assert_has(
        &run["metrics"],
        json!({"classes": {"refund": {"support": 8}}, "fields": {"refund.amount": {"right": 8}}}),
    );
}

#[tokio::test]
async fn the_users_own_prompt_is_measured_as_it_is() {
    let scene = Scene::new().await;
    scene.write("desk.csv", "text,label\nOne,a\nTwo,b\nThree,a\nFour,b\n");
    let first = async |name: &str, prompt: &str| {
        scene.write(name, prompt);
        let guess = scene.json(&format!("init desk.csv --force --prompt {name}")).await;
        crate::scene::each(&guess["preview"]["messages"], "/content")
    };
    assert_eq!(first("a.md", "Sort {{text}}.\n").await, json!(["Sort One."]));
    assert_eq!(first("b.txt", "Sort {text}.").await, json!(["Sort One."]));
    assert_eq!(first("c.txt", "Sort it.").await, json!(["Sort it.\n\nOne"]));
    let turns = [("system", "Sort."), ("user", "Nine"), ("assistant", "a"), ("user", "{{text}}")];
    let messages = json!(turns.map(|(role, content)| json!({"role": role, "content": content})));
    assert_eq!(first("d.json", &messages.to_string()).await, json!(["Sort.", "Nine", "a", "One"]));
}

#[tokio::test]
async fn it_asks_where_it_cannot_tell() {
    let scene = Scene::new().await;
    scene.write("desk.csv", "Text,Team,Urgency\nOne,a,low\nTwo,b,low\nThree,a,high\n");
    scene.run("init desk.csv --force").await.exits(2).says("--set dataset.expected=COLUMN");
    scene.write(
        "quiz.csv",
        "Which barks?,dog,cat,A\nWhich purrs?,hen,cat,B\nWhich moos?,cow,owl,A\n",
    );
    scene.run("init quiz.csv --force").await.exits(2).says("dataset.columns");
    let guess = scene
        .json(r#"init quiz.csv --force --set dataset.columns=["question","A","B","answer"]"#)
        .await;
    assert_eq!(guess["rows"], 3);
    assert_contains(
        &guess["preview"]["messages"][0]["content"],
        "question: Which barks?\nA: dog\nB: cat",
    );
}

#[tokio::test]
async fn it_knows_the_layouts_of_hubs_and_other_tools() {
    let scene = Scene::new().await;
    let guess = async |row: fn(i64) -> Value| {
        scene.write_rows("rows.jsonl", (10..40).map(row));
        scene.json("init rows.jsonl --force").await
    };
    let with_transcript = |n| json!({"instruction": format!("Name town {n}."), "output": format!("Town {n}"), "text": format!("Q: Name town {n}. A: Town {n}")});
    assert_eq!(guess(with_transcript).await["inputs"], json!(["instruction"]));
    let tagged = |n| json!({"tokens": format!("Ann has {n}"), "tags": ["B", "O", "O"]});
    assert_eq!(guess(tagged).await["task"], "sequence");
    assert_eq!(
        guess(|n| json!({"problem": format!("1/{n}?"), "answer": format!("\\frac{{1}}{{{n}}}")}))
            .await["task"],
        "value"
    );
    let completion = |n| json!({"prompt": [{"role": "user", "content": format!("No {n}")}], "completion": [{"role": "assistant", "content": "ok"}]});
    assert_eq!(guess(completion).await["preview"]["expected"], "ok");
    let wrapped = |n| json!({"item": {"ticket": format!("No {n}"), "correct_label": n % 2}});
    assert_has(
        &guess(wrapped).await,
        json!({"expected": "item.correct_label", "inputs": ["item.ticket"]}),
    );
    let coded = |n| json!({"text": format!("No {n}"), "label": n % 2, "label_text": if n % 2 == 0 { "even" } else { "odd" }});
    assert_has(&guess(coded).await, json!({"expected": "label_text", "inputs": ["text"]}));
    let withheld = guess(|n| json!({"text": format!("No {n}"), "label": n % 4 - 1})).await;
    assert_contains(&withheld["preview"]["messages"][0]["content"], "one of: 0, 1, 2.");
}
