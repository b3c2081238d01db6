//! Finding the answer in a reply that shows its working.
//!
//! Nothing here knows which answer is the right one, so a reply that hedges between two gains
//! nothing by it.

mod choice;
mod number;

use std::sync::LazyLock;

use regex::Regex;

pub use self::{
    choice::{bare, choice},
    number::{final_number, marked_number, whole_number},
};
use crate::text::regex;

/// What follows the last of the usual marks of a final answer: `Answer:`, `the answer is`,
/// `\boxed{}`, `<answer>`, or `####` on the last line.
pub fn stated(reply: &str) -> Option<&str> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?i)\\boxed\{|<answer>|####|\banswer[*_ ]*(?:(?:is|would be)\b[*_ ]*:?|:)|答案[是为:：]+",
        )
    });
    let answer = |mark: regex::Match| {
        let rest = &reply[mark.end()..];
        let line = || {
            let lines = rest.lines().map(|line| line.trim_start_matches(['*', ' ']).trim_end());
            lines.into_iter().find(|line| line.contains(char::is_alphanumeric))
        };
        match mark.as_str().to_lowercase().as_str() {
            "\\boxed{" => {
                let inside = up_to_closing_brace(rest)?;
                Some(inside.strip_prefix("\\text{").and_then(up_to_closing_brace).unwrap_or(inside))
            }
            "<answer>" => rest.split("</").next().map(str::trim),
            // Anywhere else it starts a heading.
            "####" if rest.trim_end().contains('\n') => None,
            _ => line(),
        }
    };
    Vec::from_iter(MARK.find_iter(reply)).into_iter().rev().take(MAX_MARKS).find_map(answer)
}

/// Trying a mark can take a pass over the reply, which may hold nothing but marks.
const MAX_MARKS: usize = 20;

fn up_to_closing_brace(text: &str) -> Option<&str> {
    let mut depth = 1;
    let closes = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        depth == 0
    };
    text.find(closes).map(|end| &text[..end])
}

/// The sentences of a text. A line ends one too.
fn sentences(text: &str) -> Vec<&str> {
    static END: LazyLock<Regex> = LazyLock::new(|| regex(r#"[.!][*")]*\s+|\?\s+|[。\n]|$"#));
    let mut start = 0;
    let sentence =
        |end: regex::Match| text[std::mem::replace(&mut start, end.end())..end.end()].trim();
    END.find_iter(text).map(sentence).filter(|it| it.contains(char::is_alphanumeric)).collect()
}
