//! A row's conversation, sent as turns ahead of the prompt's text.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dataset::{Row, chat, field, image::Image, is_empty},
    model::{
        call::{Message, Speaker},
        tool::{ToolCall, Turn},
    },
    text::shown,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub path: String,
    /// A row's system message is left out if it is this one, which the prompt began as. That lets a
    /// search rewrite the message that a fine-tuning file repeats in every row.
    pub replaces: Option<String>,
}

impl History {
    /// Rows have been [checked](Self::check), so only an open placeholder is no conversation.
    pub fn messages(&self, row: &Row) -> Vec<Message> {
        let value = field(row, &self.path).unwrap_or_default();
        self.read(&value).unwrap_or_else(|_| vec![Message::user(shown(&value))])
    }

    /// Says why a row's conversation cannot be sent. `has_text` is whether a message follows it.
    pub fn check(&self, row: &Row, has_text: bool) -> Result<(), String> {
        let messages = self.read(&field(row, &self.path).unwrap_or_default())?;
        let awaits_reply = |last: &Message| last.role == Speaker::User || last.tool_turn.is_some();
        match has_text || messages.last().is_some_and(awaits_reply) {
            true => Ok(()),
            false => Err("it is no list of chat messages that ends with the user's turn; correct \
                          it, or add prompt.text"
                .into()),
        }
    }

    fn read(&self, value: &Value) -> Result<Vec<Message>, String> {
        if is_empty(value) || shown(value) == "[]" {
            return Ok(Vec::new());
        }
        let turns = chat::messages(value)
            .ok_or("it is no list of chat messages, each with a role and content")?;
        let mut messages = Vec::new();
        // Each turn stands with the tools' results that follow it.
        for turn in turns.chunk_by(|_, next| chat::role(next) == Some("tool")) {
            let (message, results, text) = (&turn[0], &turn[1..], chat::text(&turn[0]));
            messages.push(match chat::role(message) {
                Some("system") if self.replaces.as_deref() == Some(text.trim()) => continue,
                Some("system") => Message::system(text),
                Some("user") if results.is_empty() => with_images(message, text)?,
                _ if results.is_empty() && chat::calls(message).is_empty() => {
                    Message::assistant(text)
                }
                _ => tool_turn(messages.len(), message, results)
                    .ok_or("its tool calls and their results do not pair up")?,
            });
        }
        Ok(messages)
    }
}

fn with_images(message: &Value, text: String) -> Result<Message, String> {
    let image = |url: &Value| {
        let remedy = "it holds a part that is neither text nor an image's URL; put images in a \
                      column of their own";
        shown(url)
            .parse()
            .ok()
            .filter(|image| matches!(image, Image::Url(_)))
            .map(|image| (text.len(), image))
            .ok_or(remedy)
    };
    let images = chat::image_urls(message).map(image).collect::<Result<_, _>>()?;
    Ok(Message { images, ..Message::user(text) })
}

/// Results go with calls by their ids, and else in order. `place` makes up ids where there are none.
fn tool_turn(place: usize, message: &Value, results: &[Value]) -> Option<Message> {
    let used = |(at, given): (usize, &Value)| {
        let call = chat::call(given)?;
        let by_id = results
            .iter()
            .find(|result| given["id"].is_string() && result["tool_call_id"] == given["id"]);
        let call = ToolCall {
            id: given["id"].as_str().map_or(format!("call_{place}_{at}"), Into::into),
            name: shown(&call["name"]).into(),
            arguments: call["arguments"].to_string(),
            seal: Value::Null,
        };
        Some((call, Ok(chat::text(by_id.or(results.get(at))?))))
    };
    let uses: Vec<_> = chat::calls(message).iter().enumerate().map(used).collect::<Option<_>>()?;
    let turn = Some(Turn { said: chat::text(message), verbatim: Value::Null, uses });
    let turn = turn.filter(|turn| turn.uses.len() == results.len() && !results.is_empty())?;
    let told = Message::assistant(json!(turn).to_string());
    Some(Message { tool_turn: Some(Box::new(turn)), ..told })
}
