//! The parts of a prompt that a search may change, and the passages that it may not.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::template::distinct;
use crate::{
    invalid::Invalid,
    prompt::{
        Prompt,
        size::{Footprint, MAX_FILLED_BYTES},
        template::{Template, placeholder},
    },
    text::clip,
};

/// The names that a plain prompt's user message and system message have as components.
pub const WHOLE: &str = "prompt";
pub const SYSTEM: &str = "system";

crate::words! {
    /// Which of a plain prompt's messages a search may change.
    #[derive(Default)]
    pub enum Rewritable {
        #[default]
        Text = "text",
        System = "system",
        Both = "both",
    }
}
const MAX_NAME_CHARS: usize = 64;

/// A fixed frame, and the named texts that fill its `{{name}}`s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    pub(crate) system: Option<Template>,
    pub(crate) template: Template,
    pub(crate) components: BTreeMap<String, String>,
}

/// Why some texts cannot replace a prompt's components.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RewriteError {
    #[error("there is no component {name:?}; the prompt has {}", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("the prompt is blank")]
    Blank,
    #[error("the prompt lost {}", .0.join(", "))]
    LostPlaceholders(Vec<String>),
    #[error("the prompt uses {}, which the starting prompt does not", .0.join(", "))]
    NewPlaceholders(Vec<String>),
    #[error("the prompt lost the frozen passage {:?}", clip(.0, 80))]
    LostPassage(String),
    #[error("the prompt holds {} {uses} times", placeholder(name))]
    Repeats { name: String, uses: usize },
    #[error("the prompt is larger than {} MiB with its components in place", MAX_FILLED_BYTES >> 20)]
    TooLarge,
}

impl Composition {
    /// Without a `template`, the user message is the components that `system` leaves, by name.
    pub fn new(
        system: Option<Template>,
        template: Option<Template>,
        components: BTreeMap<String, String>,
    ) -> Result<Self, Invalid> {
        let has = |frame: &Template, name: &str| frame.placeholders().any(|it| it == name);
        let template = template.unwrap_or_else(|| {
            let rest = components.keys().filter(|name| !system.iter().any(|it| has(it, name)));
            Template(rest.map(|name| placeholder(name)).collect::<Vec<_>>().join("\n\n"))
        });
        for (name, text) in &components {
            let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
            let own = Template(text.clone());
            let message = if !(1..=MAX_NAME_CHARS).contains(&name.chars().count())
                || !name.chars().all(is_plain)
            {
                format!("name it with 1 to {MAX_NAME_CHARS} letters, digits, _ and -")
            } else if !system.iter().chain([&template]).any(|frame| has(frame, name)) {
                format!(
                    "it is never sent; put {} in prompt.text or prompt.system",
                    placeholder(name)
                )
            } else if let Some(other) = components.keys().find(|other| has(&own, other)) {
                format!("components do not nest; move {} to prompt.text", placeholder(other))
            } else {
                continue;
            };
            return Err(Invalid::new(
                format!("components.{}", clip(name, MAX_NAME_CHARS)),
                message,
            ));
        }
        let composition = Self { system, template, components };
        let too_large =
            |error| Invalid::new("components", format!("{error}; shorten them, or name each once"));
        composition.check_size().map_err(too_large)?;
        Ok(composition)
    }

    pub(super) fn check_size(&self) -> Result<(), RewriteError> {
        let frame = Footprint::of(self.system.iter().chain([&self.template]));
        let fits = frame.fits(|name| self.components.get(name).map_or(0, String::len));
        if fits { Ok(()) } else { Err(RewriteError::TooLarge) }
    }

    /// The system text and the user message.
    pub fn assemble(&self) -> (Option<Template>, Template) {
        let fill = |frame: &Template| frame.fill(&self.components);
        (self.system.as_ref().map(fill), fill(&self.template))
    }
}

impl Prompt {
    /// The message that holds the instruction. Beside a system message, a user message is often
    /// little more than its placeholders.
    pub fn rewritable(&self) -> Rewritable {
        let says_more = |system: &Template| system.prose().len() > self.template.prose().len();
        match !self.template.instructs() && self.system.as_ref().is_some_and(says_more) {
            true => Rewritable::System,
            false => Rewritable::Text,
        }
    }

    pub fn components(&self) -> BTreeMap<String, String> {
        self.components_in(self.rewritable())
    }

    /// Named components take the place of any message.
    pub fn components_in(&self, rewritable: Rewritable) -> BTreeMap<String, String> {
        if let Some(composition) = &self.composition {
            return composition.components.clone();
        }
        let system = self.system.as_ref().filter(|_| rewritable != Rewritable::Text);
        let text =
            Some(&self.template).filter(|_| rewritable != Rewritable::System || system.is_none());
        let named = [(SYSTEM, system), (WHOLE, text)].into_iter();
        named.filter_map(|(name, text)| Some((name.into(), text?.0.clone()))).collect()
    }

    /// Empty if it has no such component.
    pub fn text_of(&self, component: &str) -> Template {
        Template(self.components_in(Rewritable::Both).remove(component).unwrap_or_default())
    }

    /// The prompt with these components replaced and the others as they are. It must read the
    /// same fields as before, and keep its frozen passages.
    pub fn with_components(&self, texts: BTreeMap<String, String>) -> Result<Self, RewriteError> {
        let known = self.components_in(Rewritable::Both);
        let mut prompt = self.clone();
        for (name, text) in texts {
            if !known.contains_key(&name) {
                let name = clip(&name, MAX_NAME_CHARS);
                return Err(RewriteError::Unknown { name, known: known.into_keys().collect() });
            }
            prompt = prompt.rewritten(&name, text)?;
        }
        let beyond = |one: &Self, other: &Self| -> Vec<_> {
            let others: HashSet<_> = other.placeholders().collect();
            distinct(one.placeholders())
                .into_iter()
                .filter(|it| !others.contains(it))
                .map(placeholder)
                .collect()
        };
        let (lost, new) = (beyond(self, &prompt), beyond(&prompt, self));
        if prompt.template.0.trim().is_empty() && !self.template.0.is_empty() {
            Err(RewriteError::Blank)
        } else if !lost.is_empty() {
            Err(RewriteError::LostPlaceholders(lost))
        } else if !new.is_empty() {
            Err(RewriteError::NewPlaceholders(new))
        } else if let Some(passage) = prompt.lost_passage() {
            Err(RewriteError::LostPassage(passage.into()))
        } else {
            Ok(prompt)
        }
    }

    /// Replaces one component, and leaves every check to the caller.
    pub fn with_text(mut self, component: &str, text: String) -> Self {
        match &mut self.composition {
            Some(composition) => {
                composition.components.insert(component.into(), text);
                (self.system, self.template) = composition.assemble();
            }
            None if component == SYSTEM => self.system = Some(Template(text)),
            None => self.template = Template(text),
        }
        self
    }

    /// The first frozen passage that it does not hold word for word.
    pub fn lost_passage(&self) -> Option<&str> {
        let holds =
            |passage| self.system.iter().chain([&self.template]).any(|it| it.0.contains(passage));
        self.frozen.iter().map(String::as_str).find(|&passage| !holds(passage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prompt::tests::{plain, row};

    fn texts(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|&(name, text)| (name.into(), text.into())).collect()
    }

    fn composition(template: Option<&str>, pairs: &[(&str, &str)]) -> Result<Composition, Invalid> {
        let frame = |text: &str| Template(text.into());
        Composition::new(Some(frame("{{role}}")), template.map(frame), texts(pairs))
    }

    fn composed() -> Prompt {
        let pairs = [("role", "You sort."), ("rules", "No advice. Read {{text}}")];
        let composition = composition(Some(r"{{rules}} \{{rules}}"), &pairs).unwrap();
        let (system, template) = composition.assemble();
        let frozen = vec!["No advice.".into()];
        Prompt { system, composition: Some(composition), frozen, ..Prompt::plain(template) }
    }

    #[test]
    fn a_plain_prompt_is_its_one_component() {
        assert_eq!(plain("A {{text}}").components(), texts(&[(WHOLE, "A {{text}}")]));
        let changed = plain("A {{text}}").with_components(texts(&[(WHOLE, "B {{text}}")]));
        assert_eq!(changed, Ok(plain("B {{text}}")));
    }

    #[test]
    fn a_component_changes_within_its_frame() {
        let prompt = composed().with_components(texts(&[("role", "You file.")])).unwrap();
        let sent: Vec<_> = prompt.request(&row("{{role}}")).messages;
        let sent: Vec<_> = sent.into_iter().map(|message| message.content).collect();
        assert_eq!(sent, ["You file.", "No advice. Read {{role}} {{rules}}"]);
    }

    #[test]
    fn a_misfit_is_named() {
        let error = |name, text| {
            composed().with_components(texts(&[(name, text)])).unwrap_err().to_string()
        };
        assert_eq!(error("rule", ""), "there is no component \"rule\"; the prompt has role, rules");
        assert_eq!(error("rules", "No advice."), "the prompt lost {{text}}");
        assert!(error("role", "Say {{label}}").contains("uses {{label}}"));
        assert!(error("rules", "no advice {{text}}").contains("frozen passage \"No advice.\""));
    }

    #[test]
    fn every_component_has_a_place_in_the_frame() {
        let pairs = [("role", "R"), ("b", "B"), ("a", "A")];
        assert_eq!(composition(None, &pairs).unwrap().assemble().1.0, "A\n\nB");
        assert_eq!(composition(Some("{{a}}"), &pairs).unwrap_err().field, "components.b");
        assert!(composition(None, &[("role", "R"), ("a", "{{role}}")]).is_err());
        assert!(composition(None, &[("a b", "")]).is_err());
    }
}
