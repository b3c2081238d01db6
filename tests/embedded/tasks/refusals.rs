//! A job whose right answers would not score as right is refused before any call.

use serde_json::{Value, json};

use super::echoing;

#[tokio::test]
async fn each_names_its_remedy() {
    let schema =
        json!({"type": "object", "properties": {"kind": {"enum": ["a", "b"]}}}).to_string();
    let cases = [
        (json!([-1, -1]), json!({}), "withheld"),
        (json!(["a", "a"]), json!({"output.values": "dataset"}), "always right"),
        (json!(["2 bags of 9", "3"]), json!({"output.judge": "numeric"}), "output.pattern"),
        (json!(["7", "seven-ish"]), json!({"output.type": "number"}), "row 2"),
        (json!(["a,b", "b"]), json!({"output.judge": "set"}), "dataset.list_separator"),
        (json!(["a", "b"]), json!({"output.judge": "fields"}), "is no JSON object"),
        (json!([["a"], []]), json!({"output.judge": "contains"}), "even as the reply"),
        (json!(["Say hello", "refund"]), json!({"output.judge": "tool_call"}), "is no call"),
        (
            json!([{"kind": "a"}, {"kind": "c"}]),
            json!({"output.schema": schema}),
            "does not allow \"c\"",
        ),
        (
            json!([{"kind": "a"}, {"size": 1}]),
            json!({"output.schema": schema}),
            "lacks the field \"size\"",
        ),
        (
            json!([{"a": 1}, {"a": 2}]),
            json!({"output.fields": {"b": {"judge": "numeric"}}}),
            "use one of \"a\"",
        ),
        (
            json!([{"a": 1}, {"a": "x"}]),
            json!({"output.fields": {"a": {"judge": "numeric"}}}),
            "is not one number",
        ),
        (
            json!([{"a": 1}, {"a": 2}]),
            json!({"goal": [{"field": "b", "at_least": 1}]}),
            "goal[0].field",
        ),
        (
            json!([0, 2]),
            json!({"dataset.label_names": {"0": "no", "1": "yes"}}),
            "dataset.label_names",
        ),
        (
            json!([{"a": 1}, {"a": 2}]),
            json!({"dataset.expected": "label.a", "prompt.text": "{{label}}"}),
            "must not see",
        ),
        (json!(["a", "b"]), json!({"prompt.text": "{{reply.text}}"}), "no row has anything at"),
        (json!(["a", "b"]), json!({"dataset.history": "reply"}), "no list of chat messages"),
    ];
    for (labels, keys, remedy) in cases {
        let row = |(label, n): (&Value, u32)| json!({"reply": format!("Row {n}"), "label": label});
        let (scene, job) =
            echoing(&Vec::from_iter(labels.as_array().unwrap().iter().zip(1..).map(row))).await;
        scene.write_job(
            &keys
                .as_object()
                .unwrap()
                .iter()
                .fold(job, |job, (key, value)| job.with(key, value.clone())),
        );
        scene.run("eval").await.exits(2).says(remedy);
        assert_eq!(scene.provider.calls(), 0);
    }
}
