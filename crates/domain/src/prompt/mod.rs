//! Everything that decides what the task model is sent.

pub mod components;
pub mod history;
mod instruction;
pub mod merge;
mod messages;
pub mod output;
pub mod retrieval;
pub mod size;
pub mod template;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{history::History, retrieval::Retrieval};
use crate::{
    dataset::{Row, field},
    model::{
        call::Speaker,
        tool::{Tool, Tooling},
    },
    prompt::{
        components::Composition,
        output::Schema,
        template::{Template, distinct},
    },
};

crate::words! {
    /// The language of the text that we write into a request. A fusion's is always English.
    pub enum Language {
        English = "en-US",
        Chinese = "zh-CN",
    }
}

impl Language {
    pub fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }
}

/// What a prompt sends besides its texts and examples. No search changes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dialogue {
    /// The user's own turns after the system message, sent as they are.
    pub turns: Vec<(Speaker, String)>,
    pub history: Option<History>,
    /// The functions that the model may call.
    pub tools: Vec<Tool>,
    /// The field in which each row has functions of its own.
    pub tools_field: Option<String>,
}

impl Dialogue {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty() || self.tools_field.is_some()
    }

    /// The fields of a row that it reads.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.history
            .iter()
            .map(|history| &history.path)
            .chain(&self.tools_field)
            .map(String::as_str)
    }

    pub(super) fn tooling(&self, row: &Row) -> Tooling {
        let own = self.tools_field.iter().filter_map(|path| Tool::all_in(&*field(row, path)?).ok());
        let offered = self.tools.iter().cloned().chain(own.flatten()).collect();
        Tooling { offered, turns: Vec::new(), is_the_task: self.has_tools() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub system: Option<Template>,
    /// The user message. Change it through [`Self::with_components`].
    pub template: Template,
    /// What `system` and `template` were assembled from, if the prompt has named components.
    pub composition: Option<Composition>,
    /// Passages that every descendant holds word for word.
    pub frozen: Vec<String>,
    /// The fields that hold images.
    pub images: Vec<String>,
    pub examples: Vec<Example>,
    /// Without one, the whole reply is the decision.
    pub output: Option<Schema>,
    pub language: Language,
    #[serde(default, skip_serializing_if = "Dialogue::is_empty")]
    pub dialogue: Dialogue,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retrieval: Option<Retrieval>,
    /// Its instruction is sent once, ahead of the examples. Otherwise each example repeats the whole
    /// template, and a stored version that was measured so must still be sent so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub instructs_once: bool,
}

/// A training row, sent as a user turn and the assistant's right answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The row's place in the file that it came from, counted from 1.
    pub row: u32,
    pub inputs: Row,
    pub expected: Value,
    /// The task model's own right reply, where that shows its working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

impl Prompt {
    /// Sent as it is written, with the whole reply as the answer.
    pub fn plain(template: Template) -> Self {
        Self {
            system: None,
            template,
            composition: None,
            frozen: Vec::new(),
            images: Vec::new(),
            examples: Vec::new(),
            output: None,
            language: Language::English,
            dialogue: Dialogue::default(),
            retrieval: None,
            instructs_once: false,
        }
    }

    /// The fields that reach the task model.
    pub fn variables(&self) -> Vec<&str> {
        distinct(self.dialogue.fields().chain(self.placeholders()))
    }

    fn placeholders(&self) -> impl Iterator<Item = &str> {
        [&self.template].into_iter().chain(&self.system).flat_map(Template::placeholders)
    }

    /// The JSON Schema of the reply.
    pub fn schema(&self) -> Option<Value> {
        self.output.as_ref().map(Schema::to_json_schema)
    }

    /// What a length limit counts: system text, template, and the examples as they are sent.
    /// Retrieved ones count as they do on average.
    pub fn chars(&self) -> usize {
        let text = self.system.iter().chain([&self.template]).map(|it| it.0.chars().count());
        let examples = self.examples.iter().map(|example| self.example_chars(example));
        let retrieved = self
            .retrieval
            .iter()
            .map(|it| (it.k * it.pool.example_chars).min(it.max_chars) as usize);
        text.chain(examples).chain(retrieved).sum()
    }

    /// With no example, fixed or retrieved.
    pub fn bare(&self) -> Self {
        Self { examples: Vec::new(), retrieval: None, instructs_once: false, ..self.clone() }
    }

    /// With these examples in place of any that it has.
    pub fn showing(&self, examples: Vec<Example>) -> Self {
        Self { examples, instructs_once: true, ..self.bare() }
    }

    pub fn retrieving(&self, retrieval: Retrieval) -> Self {
        Self { retrieval: Some(retrieval), ..self.showing(Vec::new()) }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::call::Message,
        prompt::output::{Field, FieldType},
    };

    pub fn row(text: &str) -> Row {
        Row::from_iter([("text".into(), json!(text))])
    }

    pub fn plain(template: &str) -> Prompt {
        Prompt::plain(Template(template.into()))
    }

    pub fn labelled(template: &str) -> Prompt {
        let kind = FieldType::String;
        let field = Field { key: "label".into(), kind, description: None, values: vec![] };
        Prompt { output: Schema::new(vec![field], "label").ok(), ..plain(template) }
    }

    fn with_example(prompt: Prompt) -> Prompt {
        let example =
            Example { row: 1, inputs: row("Lost my card"), expected: json!("card"), reply: None };
        Prompt { examples: vec![example], system: Some(Template("Be exact.".into())), ..prompt }
    }

    #[test]
    fn without_a_schema_the_prompt_is_sent_as_written() {
        let request = plain("Topic? {{text}}").request(&row("hi"));
        assert_eq!(request.messages, [Message::user("Topic? hi")]);
        assert_eq!(request.schema, None);
    }

    #[test]
    fn examples_are_turns_and_the_row_comes_last() {
        let messages = with_example(labelled("Q: {{text}}")).request(&row("hi")).messages;
        let speakers: Vec<_> = messages.iter().map(|message| message.role).collect();
        assert_eq!(speakers, [Speaker::System, Speaker::User, Speaker::Assistant, Speaker::User]);
        assert!(messages[1].content.starts_with("Q: Lost my card"));
        assert_eq!(messages[2].content, r#"{"label": "card"}"#);
        assert!(messages[3].content.starts_with("Q: hi"));
    }

    #[test]
    fn the_format_is_told_once_in_the_first_message() {
        let told = |prompt: Prompt| {
            let messages = prompt.request(&row("hi")).messages;
            messages.iter().map(|message| message.content.contains("json")).collect::<Vec<_>>()
        };
        assert_eq!(told(labelled("{{text}}")), [true]);
        assert_eq!(told(with_example(labelled("{{text}}"))), [true, false, false, false]);
    }

    #[test]
    fn an_open_request_has_one_place_to_fill() {
        let example = Example {
            row: 1,
            inputs: row("Is {{text}} or {{x}} it?"),
            expected: json!("{{ text }}"),
            reply: None,
        };
        let prompt = Prompt { examples: vec![example], ..plain(r"\{{text}} \{{x}}: {{text}}") };
        let texts = Vec::from_iter(prompt.open_request().messages.into_iter().map(|it| it.content));
        let first = "{ {text}} {{x}}: Is { {text}} or {{x}} it?";
        assert_eq!(texts, [first, "{ { text }}", "{ {text}} {{x}}: {{text}}"]);
    }

    #[test]
    fn a_row_is_never_its_own_example() {
        let messages = with_example(plain("{{text}}")).request(&row("lost  MY card")).messages;
        assert_eq!(messages, [Message::system("Be exact."), Message::user("lost  MY card")]);
    }
}
