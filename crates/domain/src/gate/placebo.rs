//! The placebo gate: a candidate must beat itself with its new words blanked out, or the gain came
//! from its length and layout.

use std::ops::Range;

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{GateKind, GateVerdict, Ruling};
use crate::{
    prompt::{
        Example, Prompt,
        components::Composition,
        template::{Template, placeholder},
    },
    scoring::goal::TIE,
    text::{points, shown},
};

/// The share of the lift at which the placebo explains it.
const LIMIT: f64 = 0.5;
/// A diff takes time in the square of its length, so longer texts are compared by the line.
const MAX_BYTES_BY_WORD: usize = 50_000;

pub(super) fn rule(lift: f64, placebo: f64) -> Ruling {
    let gains =
        format!("Blanked out, the change gains {} of its {}", points(placebo), points(lift));
    let (verdict, reason) = if lift < TIE {
        (GateVerdict::Hold, "The candidate has no lift to explain.".into())
    } else if placebo / lift < LIMIT - TIE {
        (GateVerdict::Ship, format!("{gains}, so its words do the work."))
    } else {
        (GateVerdict::Hold, format!("{gains}, so its new words do half of the work or less."))
    };
    let figures = vec![("lift", lift), ("placebo_lift", placebo)];
    Ruling { gate: GateKind::Placebo, verdict, reason, figures }
}

/// The candidate, with `#` for each character that it adds to the baseline or changes.
pub fn placebo(baseline: &Prompt, candidate: &Prompt) -> Prompt {
    let example = |example: &Example| {
        let mut example = example.clone();
        if !baseline.examples.contains(&example) {
            let texts = example.inputs.iter_mut().filter(|(it, _)| !candidate.images.contains(it));
            for value in texts.map(|(_, value)| value).chain([&mut example.expected]) {
                *value = Value::String(shown(value).chars().map(blank).collect());
            }
            example.reply = example.reply.map(|reply| reply.chars().map(blank).collect());
        }
        example
    };
    let composition = candidate.composition.as_ref().map(|it| blank_parts(baseline, it));
    let (system, template) = match &composition {
        Some(composition) => composition.assemble(),
        None => (
            candidate.system.as_ref().map(|it| blank_changes(baseline.system.as_ref(), it)),
            blank_changes(Some(&baseline.template), &candidate.template),
        ),
    };
    let examples = candidate.examples.iter().map(example).collect();
    // Examples that are retrieved cannot be blanked out ahead, so new ones are left out.
    let retrieval = candidate.retrieval.clone().filter(|_| baseline.retrieval.is_some());
    Prompt {
        system,
        template,
        composition,
        examples,
        retrieval,
        frozen: Vec::new(),
        ..candidate.clone()
    }
}

/// Part by part, since an agent is given the components. A new one may hold text that has moved.
fn blank_parts(baseline: &Prompt, new: &Composition) -> Composition {
    let (system, template) = match &baseline.composition {
        Some(old) => (&old.system, &old.template),
        None => (&baseline.system, &baseline.template),
    };
    let old = baseline.components();
    let component = |(name, text): (&String, &String)| {
        let old = Template(old.get(name).unwrap_or(&baseline.template.0).clone());
        (name.clone(), blank_changes(Some(&old), &Template(text.clone())).0)
    };
    Composition {
        system: new.system.as_ref().map(|it| blank_changes(system.as_ref(), it)),
        template: blank_changes(Some(template), &new.template),
        components: new.components.iter().map(component).collect(),
    }
}

fn blank(character: char) -> char {
    if character.is_whitespace() { character } else { '#' }
}

fn blank_changes(old: Option<&Template>, new: &Template) -> Template {
    // Renaming spells each placeholder in one way, by which it can be found.
    let (old, new) =
        (old.map(|it| it.rename(|name| name).0).unwrap_or_default(), new.rename(|it| it));
    let mut kept = vec![false; new.0.len()];
    for name in new.variables().into_iter().map(placeholder) {
        let found = new.0.match_indices(&name).filter(|(at, _)| !new.0[..*at].ends_with('\\'));
        found.for_each(|(at, _)| kept[at..at + name.len()].fill(true));
    }
    unchanged(&old, &new.0).into_iter().for_each(|bytes| kept[bytes].fill(true));
    Template(new.0.char_indices().map(|(at, it)| if kept[at] { it } else { blank(it) }).collect())
}

/// The bytes of `new` that `old` has too.
fn unchanged(old: &str, new: &str) -> Vec<Range<usize>> {
    let (old, new) = match old.len() + new.len() <= MAX_BYTES_BY_WORD {
        true => (words(old), words(new)),
        false => (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect()),
    };
    let (mut ranges, mut at) = (Vec::new(), 0);
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let end = at + new[step.new_range()].iter().map(|it| it.len()).sum::<usize>();
        ranges.extend((step.tag() == DiffTag::Equal).then_some(at..end));
        at = end;
    }
    ranges
}

/// Runs of letters and digits, and every other character on its own. Scripts without case tend
/// to have no spaces either, so there a character is a word.
fn words(text: &str) -> Vec<&str> {
    let is_apart = |c: char| !(c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit());
    let (mut words, mut done) = (Vec::new(), 0);
    for (at, apart) in text.match_indices(is_apart) {
        words.extend([&text[done..at], apart]);
        done = at + apart.len();
    }
    words.push(&text[done..]);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::prompt::tests::{plain, row};

    fn blanked(old: &str, new: &str) -> String {
        placebo(&plain(old), &plain(new)).template.0
    }

    #[test]
    fn only_what_is_added_or_changed_is_blanked() {
        assert_eq!(
            blanked("Sort it.\n{{a}}", "Sort it.\nBe brief!\n{{a}}"),
            "Sort it.\n## ######\n{{a}}"
        );
        assert_eq!(blanked("Sort the mail: {{a}}", "Sort the main: {{a}}"), "Sort the ####: {{a}}");
        assert_eq!(blanked("请分类：{{a}}", "请仔细分类：{{a}}"), "请##分类：{{a}}");
    }

    #[test]
    fn variables_stay_even_if_they_are_new_or_have_moved() {
        assert_eq!(
            blanked("{{a}} Go", "Go by{{ b c }},{{a}}").replace("Go", "##"),
            "## ##{{b c}}#{{a}}"
        );
    }

    #[test]
    fn components_are_blanked_where_they_stand() {
        let texts = [("role".into(), "Sort it.".into()), ("task".into(), "{{text}}".into())];
        let composition = Composition::new(None, None, texts.into()).ok();
        let baseline = Prompt { composition, ..plain("Sort it.\n\n{{text}}") };
        let placebo = placebo(&baseline, &baseline.clone().with_text("role", "Sort mail.".into()));
        assert_eq!(placebo.components()["role"], "Sort ####.");
        assert_eq!(placebo.template.0, "Sort ####.\n\n{{text}}");
    }

    #[test]
    fn a_new_system_text_and_new_examples_are_blanked() {
        let example = |text, answer| Example {
            row: 1,
            inputs: row(text),
            expected: json!(answer),
            reply: None,
        };
        let baseline = Prompt { examples: vec![example("Old", "x")], ..plain("{{text}}") };
        let mut candidate =
            Prompt { system: Some(Template("Be exact".into())), ..baseline.clone() };
        candidate.examples.push(example("My card", "card"));

        let placebo = placebo(&baseline, &candidate);
        assert_eq!(placebo.system, Some(Template("## #####".into())));
        assert_eq!(placebo.examples, [example("Old", "x"), example("## ####", "####")]);
    }
}
