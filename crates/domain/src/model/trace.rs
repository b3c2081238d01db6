//! What an agent did on the way to its output.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::shown;

/// What is stored of a trace.
const STORED: Size = Size { steps: 100, chars: 10_000 };
const NAME_CHARS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// A component's name, or any other word.
    pub step: String,
    pub input: String,
    pub output: String,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub steps: usize,
    /// Of each input and each output.
    pub chars: usize,
}

impl Trace {
    /// From the `trace` of an agent's answer.
    pub fn read(given: &Value) -> Result<Self, &'static str> {
        const SHAPE: &str = r#"has a "trace" that is no list of {"step", "input", "output"}"#;
        let text =
            |value: &Value| if value.is_null() { String::new() } else { shown(value).into() };
        let step = |item: &Value| {
            let step = item["step"].as_str()?.chars().take(NAME_CHARS).collect();
            Some(Step { step, input: text(&item["input"]), output: text(&item["output"]) })
        };
        match given {
            Value::Null => Ok(Self::default()),
            Value::Array(items) => {
                Ok(Self(items.iter().map(step).collect::<Option<_>>().ok_or(SHAPE)?).cut(STORED))
            }
            _ => Err(SHAPE),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It says in place what it has lost. The last step stays, since the output came from that.
    pub fn cut(mut self, size: Size) -> Self {
        let steps = &mut self.0;
        for text in steps.iter_mut().flat_map(|it| [&mut it.input, &mut it.output]) {
            if let Some((end, _)) = text.char_indices().nth(size.chars) {
                let lost = text[end..].chars().count();
                text.replace_range(end.., &format!("… [{lost} more characters were cut]"));
            }
        }
        if steps.len() > size.steps {
            let lost = size.steps - 2..steps.len() - 1;
            let output = format!("[{} steps were cut here]", lost.len());
            steps.splice(lost, [Step { step: "…".into(), input: String::new(), output }]);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_large_trace_is_cut_and_says_so() {
        let step = |n| json!({"step": format!("s{n}"), "input": "é".repeat(10_005), "output": [n]});
        let Trace(steps) = Trace::read(&Value::from_iter((0..150).map(step))).unwrap();
        assert_eq!(steps.len(), 100);
        assert!(steps[0].input.ends_with("é… [5 more characters were cut]"));
        assert_eq!([&steps[98].output, &steps[99].output], ["[51 steps were cut here]", "[149]"]);
    }

    #[test]
    fn a_trace_is_a_list_of_named_steps() {
        for misshapen in [json!("first"), json!([{"input": "a"}]), json!({"step": "a"})] {
            assert!(Trace::read(&misshapen).is_err(), "{misshapen}");
        }
    }
}
