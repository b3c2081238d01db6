//! What a proposed prompt must pass before it may cost an experiment. A broken rewrite can score
//! a little higher by luck, so measuring it is no substitute.

use lathe_domain::{
    model::call::Request,
    prompt::{
        Prompt,
        components::RewriteError,
        template::{Template, placeholder},
    },
    text::normalise,
};
use lathe_workflows::search::analysis::{Brief, Guidance};
use serde_json::Value;

use super::conversation::Objection;

/// A line of our own instructions that is this long does not recur by chance.
const TELLING_CHARS: usize = 40;

pub fn template(reply: &Value) -> Result<Template, Objection> {
    let text = reply["prompt"].as_str().map(str::trim).filter(|text| !text.is_empty());
    text.map(|text| Template(text.into())).ok_or(Objection::Lacks("prompt"))
}

/// The guard that keeps the expected answer and analysis-only fields from the task model.
pub fn uses_inputs_only(template: &Template, brief: &Brief) -> Result<(), Objection> {
    // A rubric is sent as it is written.
    let is_foreign = |name: &&str| {
        brief.target.is_judge || !brief.fields.inputs.iter().any(|input| input == name)
    };
    let foreign: Vec<_> =
        template.variables().into_iter().filter(is_foreign).map(placeholder).collect();
    if foreign.is_empty() { Ok(()) } else { Err(Objection::ForeignPlaceholders(foreign)) }
}

/// A component of the system message cannot hold an image.
pub fn keeps_images_in_place(prompt: &Prompt) -> Result<(), Objection> {
    let in_system = prompt.system.iter().flat_map(Template::variables);
    let images = in_system.filter(|name| prompt.images.iter().any(|image| image == name));
    let images: Vec<_> = images.map(placeholder).collect();
    if images.is_empty() { Ok(()) } else { Err(Objection::ForeignPlaceholders(images)) }
}

/// Small models hand back the request, or a part of it. What the parent already said is no echo.
pub fn is_no_echo(template: &Template, request: &Request, parent: &str) -> Result<(), Objection> {
    let [instructions, material] = &request.messages[..] else { return Ok(()) };
    let sentences = instructions.content.split(['\n', '。']).flat_map(|line| line.split(". "));
    let sentences = sentences.filter(|sentence| sentence.len() >= TELLING_CHARS);
    // Our section tags all have two words, which keeps them apart from a prompt's own.
    let is_our_tag =
        |line: &&str| line.starts_with('<') && line.ends_with('>') && line.contains('_');
    let tags = material.content.lines().filter(is_our_tag);
    let (proposed, parent) = (normalise(&template.0), normalise(parent));
    let mut ours = sentences.chain(tags).map(normalise);
    match ours.any(|piece| proposed.contains(&piece) && !parent.contains(&piece)) {
        true => Err(Objection::Echo),
        false => Ok(()),
    }
}

pub fn oversized(error: RewriteError) -> Objection {
    Objection::Oversized(error.to_string())
}

pub fn fits(prompt: &Prompt, component: &str, wishes: &Guidance) -> Result<(), Objection> {
    let chars = prompt.text_of(component).0.chars().count();
    match room(prompt, component, wishes) {
        Some(limit) if chars > limit => Err(Objection::TooLong { chars, limit }),
        _ => Ok(()),
    }
}

/// How long a component may be. It may be sent once more for each example.
pub fn room(prompt: &Prompt, component: &str, wishes: &Guidance) -> Option<usize> {
    let limit = wishes.max_prompt_chars? as usize;
    let text = prompt.text_of(component).0;
    let longer = prompt.clone().with_text(component, format!("{text} "));
    let copies = longer.chars().saturating_sub(prompt.chars()).max(1);
    Some((limit + copies * text.chars().count()).saturating_sub(prompt.chars()) / copies)
}

/// The labels that the parent lists, if the prompt has lost any of them.
pub fn lost_labels<'a>(prompt: &Prompt, parent: &Prompt, labels: &'a [String]) -> Vec<&'a str> {
    let (now, before) = (words(&prose(prompt)), words(&prose(parent)));
    let listed: Vec<_> =
        labels.iter().map(String::as_str).filter(|label| names(&before, label)).collect();
    // One label alone may be an ordinary word, such as "no".
    if listed.len() < 2 || listed.iter().all(|label| names(&now, label)) {
        Vec::new()
    } else {
        listed
    }
}

fn prose(prompt: &Prompt) -> String {
    prompt.system.iter().chain([&prompt.template]).map(|it| it.prose() + " ").collect()
}

/// Words between single spaces, so that `card_arrival` is found as "Card arrival". Scripts that
/// put no spaces between words are matched letter by letter.
fn words(text: &str) -> String {
    let spaced = |c: char| match c {
        _ if !c.is_alphanumeric() => " ".into(),
        '\u{0e00}'.. => format!(" {c} "),
        _ => c.to_string(),
    };
    format!(" {} ", normalise(&text.chars().map(spaced).collect::<String>()))
}

fn names(words_of_text: &str, label: &str) -> bool {
    let label = words(label);
    !label.trim().is_empty() && words_of_text.contains(&label)
}

#[cfg(test)]
mod tests {
    use lathe_domain::prompt::{Example, components::WHOLE};
    use serde_json::json;

    use super::*;

    fn prompt(text: &str) -> Prompt {
        Prompt::plain(Template(text.into()))
    }

    fn lost(now: &str, before: &str, labels: &[&str]) -> String {
        let labels: Vec<_> = labels.iter().map(|&label| label.into()).collect();
        lost_labels(&prompt(now), &prompt(before), &labels).join(" ")
    }

    #[test]
    fn labels_that_were_listed_must_stay() {
        let (before, labels) =
            ("Is it spam, ham or lost_card?", ["spam", "ham", "lost_card", "other"]);
        assert_eq!(lost("SPAM / ham / Lost card", before, &labels), "");
        assert_eq!(lost("spam, shame, lost_card", before, &labels), "spam ham lost_card");
        assert_eq!(lost("是退款吗", "是退款还是物流", &["退款", "物流"]), "退款 物流");
        assert_eq!(lost("Answer briefly.", "Use no emoji.", &["yes", "no"]), "");
    }

    #[test]
    fn the_limit_counts_the_template_once_for_each_example_too() {
        let inputs = json!({"t": "row"}).as_object().unwrap().clone();
        let examples = vec![Example { row: 1, inputs, expected: json!("a"), reply: None }];
        let wishes = Guidance { hint: None, max_prompt_chars: Some(40) };
        for length in 0..40 {
            let prompt =
                Prompt { examples: examples.clone(), ..prompt(&("x".repeat(length) + "{{t}}")) };
            assert_eq!(fits(&prompt, WHOLE, &wishes).is_ok(), prompt.chars() <= 40, "{length}");
        }
    }
}
