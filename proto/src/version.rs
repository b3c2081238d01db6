//! Versions on the wire.

use lathe_domain::{
    digest::to_json,
    model::call::{Message, Segment},
    prompt::{Example, retrieval::Retrieval},
    text::count,
    version::Version,
};
use url::Url;

use crate::v1;

pub fn version(number: u32, version: Version) -> v1::Version {
    let Version { id, series, parent, prompt, default_judgment, notes, model, .. } = version;
    let own = model.as_ref().filter(|it| it.settings.registered.is_none() && it.program.is_none());
    let origin = own.and_then(|it| Some(Url::parse(&it.url).ok()?.origin().ascii_serialization()));
    let (model, variables) = (
        model.map(|it| it.public_name().into()),
        prompt.variables().into_iter().map(Into::into).collect(),
    );
    let request = prompt.open_request();
    v1::Version {
        id: id.to_string(),
        name: series,
        number,
        parent: parent.map(|parent| parent.to_string()),
        components: prompt.components().into_iter().collect(),
        frozen: prompt.frozen,
        tools: request.tooling.to_json(),
        system: prompt.system.map(|system| system.0),
        prompt: prompt.template.0,
        examples: prompt.examples.into_iter().map(Into::into).collect(),
        output_schema: request.schema.map(|schema| schema.to_string()),
        judgment: to_json(&default_judgment).to_string(),
        language: prompt.language.to_string(),
        change_summary: notes.change_summary,
        schema_reason: notes.schema_reason,
        patched: notes.patched,
        messages: request
            .messages
            .into_iter()
            .filter(|_| prompt.retrieval.is_none())
            .map(Into::into)
            .collect(),
        variables,
        images: prompt.images,
        model,
        origin,
        retrieval: prompt.retrieval.map(Into::into),
    }
}

impl From<Retrieval> for v1::Retrieval {
    fn from(Retrieval { pool, k, narrows_labels, vote_at, max_chars, .. }: Retrieval) -> Self {
        Self {
            k,
            shown: max_chars > 0,
            pool_rows: pool.rows,
            embedder: pool.comparing.embedder,
            narrows_labels,
            vote_at,
        }
    }
}

impl v1::Retrieval {
    /// In a sentence.
    pub fn describe(&self) -> String {
        let by = self
            .embedder
            .as_deref()
            .map_or("wording".into(), |name| format!("the embeddings of {name}"));
        let nearest =
            format!("the {} nearest of {}, by {by}", self.k, count(self.pool_rows, "training row"));
        let narrowed = if self.narrows_labels { ", and must take one of their labels" } else { "" };
        let shown =
            if self.shown { format!(" is shown them{narrowed}") } else { " answers".into() };
        match self.vote_at {
            None => format!("Each row is shown {nearest}{narrowed}."),
            Some(0.0) => format!("Each row is put to the vote of {nearest}."),
            Some(share) => format!(
                "Each row is put to the vote of {nearest}. Where less than {:.0}% agrees, the \
                 model{shown}.",
                100.0 * share
            ),
        }
    }
}

impl From<Message> for v1::ChatMessage {
    fn from(message: Message) -> Self {
        let text = |part| match part {
            Segment::Text(text) => text.into(),
            Segment::Image(image) => image.to_string(),
        };
        let content = message.parts().into_iter().map(text).collect::<Vec<String>>().concat();
        Self { role: message.role.to_string(), content }
    }
}

impl From<Example> for v1::Example {
    fn from(Example { row, inputs, expected, .. }: Example) -> Self {
        Self { row, inputs: to_json(&inputs).to_string(), expected: expected.to_string() }
    }
}
