//! Everything that decides what the task model is sent.

pub mod components;
pub mod history;
pub mod output;
pub mod size;
pub mod template;

use self::history::History;
use crate::{
    dataset::field,
    model::{
        call::Speaker,
        tool::{Tool, Tooling},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dataset::{Row, key},
    model::call::{Message, Request},
    prompt::{
        components::Composition,
        output::Schema,
        template::{Template, defuse, distinct, placeholder},
    },
    text::shown,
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

    fn tooling(&self, row: &Row) -> Tooling {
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
}

/// A training row, sent as a user turn and the assistant's right answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// The row's place in the file that it came from, counted from 1.
    pub row: u32,
    pub inputs: Row,
    pub expected: Value,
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
        }
    }

    /// The fields that reach the task model.
    pub fn variables(&self) -> Vec<&str> {
        distinct(self.dialogue.fields().chain(self.placeholders()))
    }

    fn placeholders(&self) -> impl Iterator<Item = &str> {
        [&self.template].into_iter().chain(&self.system).flat_map(Template::placeholders)
    }

    /// The request for one row. An example that duplicates the row is left out, since it would
    /// give the answer away.
    pub fn request(&self, row: &Row) -> Request {
        let variables = self.variables();
        let own = (!self.examples.is_empty()).then(|| key(row, &variables));
        let others = self.examples.iter().filter(|it| Some(key(&it.inputs, &variables)) != own);
        let is_usual = others.clone().count() == self.examples.len()
            && self.system.iter().all(|system| system.variables().is_empty())
            && self.dialogue.fields().next().is_none();
        Request {
            messages: self.messages(others, row),
            schema: self.schema(),
            tooling: self.dialogue.tooling(row),
            shared_bytes: is_usual.then(|| self.template.lead()),
            ..Request::default()
        }
    }

    /// The JSON Schema of the reply.
    pub fn schema(&self) -> Option<Value> {
        self.output.as_ref().map(Schema::to_json_schema)
    }

    /// The request with its placeholders left in: what users take away, and fill by replacing text.
    /// So what only looks like one of them, as in an example's row, has its braces parted.
    pub fn open_request(&self) -> Request {
        let (names, mut prompt) = (self.variables(), self.clone());
        for template in prompt.system.iter_mut().chain([&mut prompt.template]) {
            *template = template.defused(&names);
        }
        let values = prompt
            .examples
            .iter_mut()
            .flat_map(|example| example.inputs.values_mut().chain([&mut example.expected]));
        for value in values {
            if let Some(text) = defuse(&shown(value), &names) {
                *value = text.into();
            }
        }
        let open = |name: &&str| ((*name).to_owned(), json!(placeholder(name)));
        prompt.request(&names.iter().map(open).collect())
    }

    /// What a length limit counts: system text, template, and the examples as they are sent.
    pub fn chars(&self) -> usize {
        let text = self.system.iter().chain([&self.template]).map(|it| it.0.chars().count());
        let examples = self.examples.iter().map(|example| self.example_chars(example));
        text.chain(examples).sum()
    }

    pub fn example_chars(&self, example: &Example) -> usize {
        self.example_turns(example).iter().map(|turn| turn.content.chars().count()).sum()
    }

    /// The row comes last, so that a provider can cache all that precedes it.
    fn messages<'a>(&self, examples: impl Iterator<Item = &'a Example>, row: &Row) -> Vec<Message> {
        let system = self.system.iter().map(|system| Message::system(system.render(row)));
        let fixed = self
            .dialogue
            .turns
            .iter()
            .map(|(role, text)| Message { role: *role, ..Message::user(text) });
        let examples = examples.flat_map(|example| self.example_turns(example));
        let mut messages: Vec<_> =
            system.chain(fixed).chain(examples).chain(self.question(row)).collect();
        // A small model that reads the allowed answers right after the row gives the first of
        // them every time. So the format goes in the first message, and does not repeat a list
        // that the template has. Messages that were exported from here have it already.
        if let Some(schema) = &self.output {
            let told = if self.system.is_some() { "" } else { self.template.0.as_str() };
            let format = schema.in_words(self.language, told);
            if self.system.is_none() && self.dialogue.history.is_some() {
                messages.insert(0, Message::system(format));
            } else if !self.has_text(&format) {
                messages[0].content += &format!("\n\n{format}");
            }
        }
        messages
    }

    fn has_text(&self, text: &str) -> bool {
        let templates = self.system.iter().chain([&self.template]).map(|template| &template.0);
        templates
            .chain(self.dialogue.turns.iter().map(|(_, own)| own))
            .any(|own| own.contains(text))
    }

    /// A row's conversation, if it has one, and the user message.
    fn question(&self, row: &Row) -> Vec<Message> {
        let mut messages =
            Vec::from_iter(self.dialogue.history.iter().flat_map(|it| it.messages(row)));
        if self.dialogue.history.is_none() || !self.template.0.is_empty() {
            messages.push(self.template.message(row, &self.images));
        }
        messages
    }

    fn example_turns(&self, example: &Example) -> Vec<Message> {
        let answer = match self.output.as_ref().and_then(Schema::judged) {
            Some(key) => format!("{{{}: {}}}", json!(key), example.expected),
            None => shown(&example.expected).into_owned(),
        };
        let question =
            self.question(&example.inputs).into_iter().filter(|it| it.role != Speaker::System);
        question.chain([Message::assistant(answer)]).collect()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::prompt::output::{Field, FieldType};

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
        let example = Example { row: 1, inputs: row("Lost my card"), expected: json!("card") };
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
