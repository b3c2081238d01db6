//! From a prompt and a row to the request that is sent.

use serde_json::{Value, json};

use super::{
    Example, Prompt,
    retrieval::{Neighbour, labels},
    template::{Template, defuse, placeholder},
};
use crate::{
    dataset::{Row, key},
    model::call::{Message, Request, Speaker},
    text::shown,
};

impl Prompt {
    /// The request for one row, without any examples that are to be retrieved for it.
    pub fn request(&self, row: &Row) -> Request {
        self.request_among(row, &[])
    }

    /// All that rows share comes first, so that a provider can cache it. Then come the row's
    /// `neighbours`, the nearest last, and the row. A fixed example that duplicates the row is left
    /// out, since it would give the answer away.
    pub fn request_among(&self, row: &Row, neighbours: &[Neighbour]) -> Request {
        let (variables, (instruction, frame)) = (self.variables(), self.layout());
        let own = (!self.examples.is_empty()).then(|| key(row, &variables));
        let fixed = self.examples.iter().filter(|it| Some(key(&it.inputs, &variables)) != own);
        let is_usual = fixed.clone().count() == self.examples.len()
            && self.system.iter().all(|system| system.variables().is_empty())
            && self.dialogue.fields().next().is_none();
        let retrieved = self.that_fit(neighbours);
        let own_turns =
            Vec::from_iter(retrieved.iter().rev().flat_map(|it| self.example_turns(&frame, it)));
        let shared_bytes = if self.shows_neighbours() { 0 } else { frame.lead() };
        let mut request = Request {
            schema: self.schema(),
            tooling: self.dialogue.tooling(row),
            shared_bytes: is_usual.then_some(shared_bytes),
            own_turns: own_turns.len(),
            ..Request::default()
        };

        let system = self.system.iter().map(|system| system.render(row)).chain(instruction);
        let system = system.reduce(|own, more| format!("{own}\n\n{more}")).map(Message::system);
        let turns = self
            .dialogue
            .turns
            .iter()
            .map(|(role, text)| Message { role: *role, ..Message::user(text) });
        let examples =
            fixed.flat_map(|example| self.example_turns(&frame, example)).chain(own_turns);
        request.messages.extend(system.into_iter().chain(turns).chain(examples));
        let choice = self.narrow(&mut request, &retrieved);
        request.messages.extend(self.question(&Template(choice + &frame.0), row));
        self.tell_format(&mut request.messages);
        request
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
        for reply in prompt.examples.iter_mut().flat_map(|example| &mut example.reply) {
            *reply = defuse(reply, &names).unwrap_or_else(|| reply.clone());
        }
        let open = |name: &&str| ((*name).to_owned(), json!(placeholder(name)));
        prompt.request(&names.iter().map(open).collect())
    }

    pub fn example_chars(&self, example: &Example) -> usize {
        let turns = self.example_turns(&self.layout().1, example);
        turns.iter().map(|turn| turn.content.chars().count()).sum()
    }

    /// What joins the system message, and the template of each user message.
    fn layout(&self) -> (Option<String>, Template) {
        match self.instructs_once.then(|| self.template.parted()) {
            Some((instruction, frame)) if !instruction.is_empty() => (Some(instruction), frame),
            _ => (None, self.template.clone()),
        }
    }

    /// The nearest first.
    fn that_fit<'a>(&self, neighbours: &'a [Neighbour]) -> Vec<&'a Example> {
        let mut room = self.retrieval.as_ref().map_or(0, |it| it.max_chars as usize);
        let fits = |example: &&Example| {
            room.checked_sub(self.example_chars(example)).map(|left| room = left).is_some()
        };
        neighbours.iter().map(|it| &it.example).filter(fits).collect()
    }

    /// Neighbours that only vote leave the request as it would be without them.
    fn shows_neighbours(&self) -> bool {
        self.retrieval.as_ref().is_some_and(|it| it.max_chars > 0)
    }

    fn narrows_labels(&self) -> bool {
        self.retrieval.as_ref().is_some_and(|it| it.narrows_labels)
    }

    /// Holds the answer to the labels of these examples, if the prompt is to. Where no schema can,
    /// this returns a line to stand ahead of the row.
    fn narrow(&self, request: &mut Request, examples: &[&Example]) -> String {
        let labels = if self.narrows_labels() { labels(examples) } else { Vec::new() };
        if labels.is_empty() {
            return String::new();
        }
        if let Some(schema) = self.output.as_ref().and_then(|it| it.allowing(labels.clone())) {
            request.schema = Some(schema.to_json_schema());
            return String::new();
        }
        let (opening, labels) = (
            self.language.pick("Choose from: ", "可选答案："),
            Vec::from_iter(labels.iter().map(shown)),
        );
        super::template::literal(&format!("{opening}{}\n\n", labels.join(", ")))
    }

    /// A small model that reads the allowed answers right after the row gives the first of them
    /// every time. So the format goes in the first message, and does not repeat a list that the
    /// template has. Messages that were exported from here have it already.
    fn tell_format(&self, messages: &mut Vec<Message>) {
        let Some(schema) = &self.output else { return };
        let open = schema.allowing(Vec::new()).filter(|_| self.narrows_labels());
        let told = if self.system.is_some() { "" } else { self.template.0.as_str() };
        let format = open.as_ref().unwrap_or(schema).in_words(self.language, told);
        let has_system = self.system.is_some() || self.layout().0.is_some();
        if !has_system && (self.dialogue.history.is_some() || self.shows_neighbours()) {
            messages.insert(0, Message::system(format));
        } else if !self.has_text(&format) {
            messages[0].content += &format!("\n\n{format}");
        }
    }

    fn has_text(&self, text: &str) -> bool {
        let templates = self.system.iter().chain([&self.template]).map(|template| &template.0);
        templates
            .chain(self.dialogue.turns.iter().map(|(_, own)| own))
            .any(|own| own.contains(text))
    }

    /// A row's conversation, if it has one, and the user message.
    fn question(&self, frame: &Template, row: &Row) -> Vec<Message> {
        let mut messages =
            Vec::from_iter(self.dialogue.history.iter().flat_map(|it| it.messages(row)));
        if self.dialogue.history.is_none() || !self.template.0.is_empty() {
            messages.push(frame.message(row, &self.images));
        }
        messages
    }

    /// A reply that gives this answer in the form that the prompt asks for, if possible as an `earlier` did.
    pub fn reply_with(&self, answer: &Value, earlier: Option<&str>) -> String {
        match &self.output {
            Some(schema) if self.instructs_once => schema.worked(answer, earlier),
            Some(schema) if let Some(key) = schema.judged() => {
                format!("{{{}: {answer}}}", json!(key))
            }
            _ => earlier.map_or_else(|| shown(answer).into_owned(), Into::into),
        }
    }

    fn example_turns(&self, frame: &Template, example: &Example) -> Vec<Message> {
        let Example { inputs, expected, reply, .. } = example;
        let answer = self.reply_with(expected, reply.as_deref());
        let question =
            self.question(frame, inputs).into_iter().filter(|it| it.role != Speaker::System);
        question.chain([Message::assistant(answer)]).collect()
    }
}
