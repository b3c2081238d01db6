//! How the best version differs from the baseline.

use console::style;
use lathe_domain::text::{clip, shown};
use lathe_proto::v1::{Contender, Example};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::text::{count, inline, safe};

const EXAMPLES_SHOWN: usize = 6;

pub fn lines(baseline: &Contender, best: &Contender) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(system) = &best.system {
        lines.push("System message:".into());
        lines.extend(changes(baseline.system(), system));
        lines.push("User message:".into());
    }
    lines.extend(changes(&baseline.prompt, &best.prompt));
    if baseline.retrieval != best.retrieval {
        let both = [(ChangeTag::Delete, &baseline.retrieval), (ChangeTag::Insert, &best.retrieval)];
        lines.extend(
            both.iter()
                .filter_map(|(tag, it)| Some(marked(*tag, &inline(&it.as_ref()?.describe())))),
        );
    } else if let Some(kept) = &best.retrieval {
        lines.push(marked(ChangeTag::Equal, &inline(&kept.describe())));
    }
    let kept = best.examples.iter().filter(|it| baseline.examples.contains(it)).count();
    if kept > 0 {
        lines.push(marked(
            ChangeTag::Equal,
            &format!("{}, as in the baseline", count(kept as u64, "worked example")),
        ));
    }
    let dropped = baseline.examples.iter().filter(|it| !best.examples.contains(it)).count();
    if dropped > 0 {
        lines.push(marked(ChangeTag::Delete, &count(dropped as u64, "worked example")));
    }
    let added: Vec<_> = best.examples.iter().filter(|it| !baseline.examples.contains(it)).collect();
    if !added.is_empty() {
        let such_as = if added.len() > EXAMPLES_SHOWN { ", such as" } else { "" };
        let heading = format!("{}{such_as}:", count(added.len() as u64, "worked example"));
        let shown = added.iter().take(EXAMPLES_SHOWN).map(|it| example(it));
        lines.extend([heading].into_iter().chain(shown).map(|it| marked(ChangeTag::Insert, &it)));
    }
    lines
}

fn changes(before: &str, after: &str) -> Vec<String> {
    let (before, after) = (safe(before) + "\n", safe(after) + "\n");
    let diff = TextDiff::from_lines(&before, &after);
    diff.iter_all_changes().map(|change| marked(change.tag(), change.value().trim_end())).collect()
}

fn marked(tag: ChangeTag, text: &str) -> String {
    match tag {
        ChangeTag::Equal => format!("  {text}").trim_end().into(),
        ChangeTag::Delete => style(format!("- {text}").trim_end()).red().to_string(),
        ChangeTag::Insert => style(format!("+ {text}").trim_end()).green().to_string(),
    }
}

fn example(example: &Example) -> String {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
    let (inputs, answer) = (parse(&example.inputs), parse(&example.expected));
    let inputs: Vec<_> =
        inputs.as_object().into_iter().flat_map(|it| it.values()).map(shown).collect();
    inline(&format!("  {} → {}", clip(&inputs.join(" | "), 60), clip(&shown(&answer), 30)))
}
