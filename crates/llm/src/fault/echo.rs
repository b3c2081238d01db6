//! Telling what a server says from what it quotes of our request.

use std::{cell::OnceCell, collections::HashSet};

use serde_json::Value;

/// No server takes longer to say what is wrong.
const MAX_WORDS: usize = 2_000;
/// So many words in a row that the request has too are a quotation. Fewer may be a server's own
/// sentence about a parameter, as in "This response_format type is unavailable".
const QUOTED_WORDS: usize = 3;

/// An error's free text, beside the request that it answers.
pub struct Message<'a> {
    words: Vec<String>,
    sent: &'a str,
    /// The request's words, both as they were sent and with JSON's escapes undone, since a server
    /// may quote either. Most errors are classed without them.
    request: OnceCell<Vec<String>>,
}

impl<'a> Message<'a> {
    pub fn new(text: &str, sent: &'a str) -> Self {
        Self { words: words(text).take(MAX_WORDS).collect(), sent, request: OnceCell::new() }
    }

    /// Whether the message has the phrase, and the request has not.
    pub fn says(&self, phrase: &str) -> bool {
        let phrase = words(phrase).collect::<Vec<_>>().join(" ");
        self.words.join(" ").contains(&phrase) && !self.request().join(" ").contains(&phrase)
    }

    /// The words that are in no quotation.
    pub fn own_words(&self) -> Vec<String> {
        let runs: HashSet<_> = self.words.windows(QUOTED_WORDS).collect();
        let quoted: HashSet<_> =
            self.request().windows(QUOTED_WORDS).filter(|run| runs.contains(run)).collect();
        let mut is_own = vec![true; self.words.len()];
        for (at, run) in self.words.windows(QUOTED_WORDS).enumerate() {
            if quoted.contains(run) {
                is_own[at..at + QUOTED_WORDS].fill(false);
            }
        }
        let own = self.words.iter().zip(is_own).filter(|(_, is_own)| *is_own);
        own.map(|(word, _)| word.clone()).collect()
    }

    fn request(&self) -> &[String] {
        self.request.get_or_init(|| {
            let mut all = words(self.sent).collect();
            add_words(&serde_json::from_str(self.sent).unwrap_or_default(), &mut all);
            all
        })
    }
}

/// In lower case, with `max_tokens` as one.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn add_words(value: &Value, all: &mut Vec<String>) {
    match value {
        Value::String(text) => all.extend(words(text)),
        Value::Array(items) => items.iter().for_each(|item| add_words(item, all)),
        Value::Object(members) => {
            for (key, member) in members {
                all.extend(words(key));
                add_words(member, all);
            }
        }
        scalar => all.extend(words(&scalar.to_string())),
    }
}
