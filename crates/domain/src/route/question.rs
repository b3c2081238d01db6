//! From the messages of a chat request to the row that a version reads.

use serde_json::Value;

use crate::{
    dataset::{Row, chat, field, image::Image, is_empty, is_too_deep, only_fields},
    invalid::{Invalid, listed},
    model::tool::Tool,
    prompt::Prompt,
};

impl Prompt {
    /// With one variable the last user message is its value, and with several it is a JSON object of
    /// them. Earlier turns are the history.
    pub fn row_of(&self, messages: &Value, tools: &Value) -> Result<Row, Invalid> {
        let refusal = |message: &str| Invalid::new("messages", message);
        let mut turns = messages
            .as_array()
            .and_then(|_| chat::messages(messages))
            .ok_or_else(|| refusal("give a list of messages, each with a role and content"))?;
        let mut names = self.variables();
        names.retain(|name| self.dialogue.fields().all(|own| own != *name));

        let mut row = Row::new();
        if !names.is_empty() {
            let last = turns
                .pop_if(|last| chat::role(last) == Some("user"))
                .ok_or_else(|| refusal("the last message must be the user's"))?;
            row = self.values_in(&last, &names).map_err(|why| refusal(&why))?;
        }
        match &self.dialogue.history {
            Some(history) => {
                row.insert(history.path.clone(), turns.into());
                history.check(&row, !self.template.0.is_empty()).map_err(|why| refusal(&why))?;
            }
            None if turns.is_empty() => {}
            None => {
                return Err(refusal(
                    "this route has its own prompt, and was measured with no earlier turns; send \
                     one user message alone",
                ));
            }
        }
        if let Some(name) = &self.dialogue.tools_field {
            Tool::all_in(tools).map_err(|why| Invalid::new("tools", why))?;
            row.insert(name.clone(), tools.clone());
        }
        if is_too_deep(&row) || !self.footprint().fits_row(&row) {
            return Err(refusal("this is too large or too deeply nested for the route's prompt"));
        }
        Ok(row)
    }

    fn values_in(&self, message: &Value, names: &[&str]) -> Result<Row, String> {
        let urls = Vec::from_iter(chat::image_urls(message).cloned());
        let (text, is_image) =
            (chat::text(message), |name: &str| self.images.iter().any(|it| it == name));
        let row = match names {
            [name] if is_image(name) && !urls.is_empty() && text.is_empty() => {
                Row::from_iter([((*name).into(), urls.into())])
            }
            _ if !urls.is_empty() => {
                let refusal = "the last message may hold only text here; give an image's URL as \
                               its variable's value";
                return Err(refusal.into());
            }
            [name] if chat::content(message).is_null() || is_empty(&text.as_str().into()) => {
                return Err(format!("the last message is the value of \"{name}\", and is empty"));
            }
            [name] => Row::from_iter([((*name).into(), text.into())]),
            _ => {
                let object = serde_json::from_str(&text).map_err(|_| {
                    format!("the last message must be a JSON object with {}", listed(names))
                })?;
                if let Some(name) = names.iter().find(|name| field(&object, name).is_none()) {
                    return Err(format!(
                        "the last message lacks \"{name}\"; the route reads {}",
                        listed(names)
                    ));
                }
                only_fields(&object, names)
            }
        };
        for (name, value) in row.iter().filter(|(name, _)| is_image(name)) {
            if !Image::all_in(value)
                .is_ok_and(|all| all.iter().all(|image| matches!(image, Image::Url(_))))
            {
                return Err(format!("give \"{name}\" as the http or https URL of an image"));
            }
        }
        Ok(row)
    }
}
