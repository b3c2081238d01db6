//! Everything that decides what the task model is sent.

pub mod components;
pub mod output;
pub mod size;
pub mod template;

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
        }
    }

    /// The fields that reach the task model.
    pub fn variables(&self) -> Vec<&str> {
        distinct(self.placeholders())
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
            && self.system.iter().all(|system| system.variables().is_empty());
        Request {
            messages: self.messages(others, row),
            schema: self.schema(),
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
        self.turns(example).iter().map(|turn| turn.content.chars().count()).sum()
    }

    /// The row comes last, so that a provider can cache all that precedes it.
    fn messages<'a>(&self, examples: impl Iterator<Item = &'a Example>, row: &Row) -> Vec<Message> {
        let system = self.system.iter().map(|system| Message::system(system.render(row)));
        let mut messages: Vec<_> = system.chain(examples.flat_map(|it| self.turns(it))).collect();
        messages.push(self.template.message(row, &self.images));
        // A small model that reads the allowed answers right after the row gives the first of
        // them every time. So the format goes in the first message, and does not repeat a list
        // that the template has.
        if let Some(schema) = &self.output {
            let told = if self.system.is_some() { "" } else { self.template.0.as_str() };
            messages[0].content += &format!("\n\n{}", schema.in_words(self.language, told));
        }
        messages
    }

    fn turns(&self, example: &Example) -> [Message; 2] {
        let answer = match &self.output {
            Some(schema) => format!("{{{}: {}}}", json!(schema.judged()), example.expected),
            None => shown(&example.expected).into_owned(),
        };
        [self.template.message(&example.inputs, &self.images), Message::assistant(answer)]
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{
        model::call::Speaker,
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
