//! Which of some options a reply gives.

use std::sync::LazyLock;

use regex::Regex;

use super::{sentences, stated};
use crate::text::{fold, regex};

/// Marks that dress an answer up and are no part of it. `+`, `#` and `-` tell labels apart.
const OPENERS: [char; 11] = ['*', '_', '`', '"', '\'', '(', '[', '$', '「', '«', ' '];
const CLOSERS: [char; 11] = ['*', '_', '`', '"', '\'', ')', ']', '$', '」', '»', ' '];
const STOPS: [char; 3] = ['.', '!', '。'];

/// Only so much of a reply's two ends is searched for a mention of an option.
const MAX_SENTENCES: usize = 40;
const MAX_SENTENCE_BYTES: usize = 2_000;

/// A text [folded](fold), without emphasis, quotes, brackets or a full stop around it, and with
/// single spaces between its words: `**(Lost_card).**` is `lost card`, and `1.0` is `1`.
pub fn bare(text: &str) -> String {
    let folded = fold(text);
    // The brackets of an interval or a point are part of it.
    if folded.starts_with(['(', '['])
        && folded.contains(',')
        && !folded.contains(char::is_alphabetic)
    {
        return folded.replace(' ', "").trim_end_matches('.').into();
    }
    let inner = folded.trim_start_matches(OPENERS);
    let inner = inner.trim_end_matches(|mark| CLOSERS.contains(&mark) || STOPS.contains(&mark));
    let whole = inner.strip_suffix(".0").filter(|digits| digits.parse::<i64>().is_ok());
    match whole.unwrap_or(inner) {
        "" => folded,
        inner => Vec::from_iter(inner.replace('_', " ").split_whitespace()).join(" "),
    }
}

/// The one of `options` that a reply settles on.
///
/// That is the option which the reply is, or which it [states](stated) as its answer. Failing
/// both, it is the one that the last sentence concludes with, or else the only one that any
/// sentence puts forward. So "Yes, it could." and "It is late. So this is **billing**." each give
/// one, and "billing or refund", "not billing" and a list of all the options give none.
pub fn choice<'a>(reply: &str, options: &[&'a str]) -> Option<&'a str> {
    let options = Options(options.iter().map(|&option| (option, bare(option))).collect());
    if let Some(option) = options.named(reply) {
        return Some(option);
    }
    let reply = stated(reply).unwrap_or(reply);
    let mut sentences = sentences(reply);
    // The numbers of a list's items.
    sentences.retain(|sentence| {
        sentence.contains(char::is_alphabetic) || options.named(sentence).is_some()
    });
    if sentences.len() > MAX_SENTENCES {
        sentences.drain(1..=sentences.len() - MAX_SENTENCES);
    }
    let mentions: Vec<_> = sentences.iter().map(|sentence| options.put_forward(sentence)).collect();
    let conclusion = || {
        let (last, earlier) = mentions.split_last()?;
        let is_an_item = |all: &Vec<Mention>| all.iter().any(|mention| mention.is_listed);
        let ends_a_list = is_an_item(last) && earlier.last().is_some_and(is_an_item);
        unanimous(last).filter(|_| !ends_a_list)
    };
    options.named(reply).or_else(conclusion).or_else(|| unanimous(&mentions.concat()))
}

/// Each with its bare form.
struct Options<'a>(Vec<(&'a str, String)>);

#[derive(Clone, Copy)]
struct Mention<'a> {
    option: &'a str,
    /// It opens its sentence or follows a colon, as the items of a list do.
    is_listed: bool,
}

fn unanimous<'a>(mentions: &[Mention<'a>]) -> Option<&'a str> {
    let first = mentions.first()?.option;
    mentions.iter().all(|mention| mention.option == first).then_some(first)
}

impl<'a> Options<'a> {
    /// The option that a text is. Marks are overlooked only if no two options differ by them.
    fn named(&self, text: &str) -> Option<&'a str> {
        let (folded, bare) = (fold(text), bare(text));
        let alike: Vec<_> = self.0.iter().filter(|(_, own)| *own == bare).collect();
        match alike[..] {
            [(only, _)] => Some(only),
            _ => alike.iter().map(|(option, _)| *option).find(|option| fold(option) == folded),
        }
    }

    /// The options that a sentence offers as its answer, and does not merely contain.
    fn put_forward(&self, sentence: &str) -> Vec<Mention<'a>> {
        static CONCESSION: LazyLock<Regex> = LazyLock::new(|| regex(r",? (?:even |al)?though\b.*"));
        let sentence = CONCESSION.replace(&fold(sentence), "").replace('_', " ");
        let mut mentions = Vec::new();
        for (option, bare) in self.0.iter().filter(|_| sentence.len() <= MAX_SENTENCE_BYTES) {
            for (at, _) in sentence.match_indices(bare.as_str()) {
                let (before, after) = (&sentence[..at], &sentence[at + bare.len()..]);
                if is_put_forward(before, bare, after) {
                    let is_listed = !before.contains(char::is_alphabetic)
                        || before.trim_end_matches(OPENERS).ends_with(':');
                    mentions.push(Mention { option, is_listed });
                }
            }
        }
        mentions
    }
}

/// An option is put forward if it is emphasised, or if it both ends a clause and either opens its
/// sentence or follows a word like "is". A denial earlier in its clause rules it out.
fn is_put_forward(before: &str, option: &str, after: &str) -> bool {
    static CUE: LazyLock<Regex> = LazyLock::new(|| {
        let verbs =
            r"is|it's|are|be|has|as|so|thus|therefore|under|choose|option|choice|category|label";
        regex(&format!(r"(?:\b(?:{verbs}),?(?: an?| the)?|[:=→是为])$"))
    });
    static END: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"^(?:[^\w?+#,-]*$|[:;] |[-(] ?\w|,? ?(?:because|since|as|is (?:the )?(?:correct|right|best))\b)",
        )
    });
    static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?:\b(?:not|never|neither|nor|than|unlike|if|whether)\b|n't|不)[^,;]*$")
    });

    let (lead, rest) = (before.trim_end_matches(OPENERS), after.trim_start_matches(CLOSERS));
    let is_opened = !before[lead.len()..].trim().is_empty() && !before.ends_with(' ');
    let is_closed = after
        .starts_with(|mark| mark != ' ' && mark != '\'' && CLOSERS.contains(&mark))
        || after.starts_with('\'') && before.ends_with('\'');
    let is_joined = before.ends_with(|it: char| it.is_ascii_alphanumeric() || it == '-')
        || after.starts_with(|it: char| it.is_alphanumeric() || it == '-');
    let is_reply = ["yes", "no", "true", "false"].contains(&option) && rest.starts_with(',');
    // As in "This is a billing issue."
    let names_a_kind = (lead.ends_with(" a") || lead.ends_with(" an"))
        && rest.trim_end_matches('.').chars().all(char::is_alphabetic);
    let ends_clause = is_closed || is_reply || names_a_kind || END.is_match(rest);
    let is_offered = lead.is_empty() || CUE.is_match(lead) || is_opened && is_closed;
    ends_clause && is_offered && !is_joined && !DENIAL.is_match(lead) && !rest.starts_with("is not")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_choices(options: &[&str], cases: &[(&str, Option<&str>)]) {
        for &(reply, wanted) in cases {
            assert_eq!(choice(reply, options), wanted, "{reply}");
        }
    }

    #[test]
    fn a_letter_is_found_however_it_is_dressed() {
        for reply in [
            "b",
            "**B**",
            "(B)",
            "$B$",
            "B.",
            "\u{200b}Ｂ",
            "B) The cat",
            "B. The cat",
            "(B) A cat did it",
            "Answer: A, I thought. Answer: B",
            "A dog barks.\n\n**Answer:**\n\nB",
            "So \\boxed{\\text{B}}",
            "(A) is not it. A cat purrs. So the answer is (B) the cat.",
            "The correct option is B.",
            "A dog is loud, and so is a hen.\nB",
            "B is correct.",
            "B ✅",
            "It is B, though one part is A.",
        ] {
            assert_eq!(choice(reply, &["(A)", "(B)", "(C)"]), Some("(B)"), "{reply}");
        }
    }

    #[test]
    fn a_hedge_a_denial_or_a_list_is_no_choice() {
        let replies = [
            "billing or refund",
            "billing, refund",
            "It is not billing.",
            "It isn't \"billing\".",
            "Is it billing?",
            "**billing** or **refund**",
            "billing\nrefund",
            "non-billing",
            "billing department",
            "Answer: not billing",
            "1. billing\n2. refund",
            "Team: billing\nRunner-up: refund",
        ];
        assert_choices(&["billing", "refund"], &replies.map(|reply| (reply, None)));
        assert_choices(&["A", "B"], &[("(A) one\n(B) two", None), ("A cat.", None)]);
        assert_choices(&["Mexico", "safe"], &[("It is New Mexico.", None), ("unsafe", None)]);
    }

    #[test]
    fn a_sentence_can_give_a_label() {
        assert_choices(
            &["yes", "no"],
            &[
                ("Yes, there is no doubt.", Some("yes")),
                ("No one knows.", None),
                ("He is not a goalie, so the answer is no.", Some("no")),
            ],
        );
        assert_choices(
            &["lost_card", "card", "退款"],
            &[
                (
                    "This ticket is about money. I would classify it as Lost Card.",
                    Some("lost_card"),
                ),
                ("Category: lost_card", Some("lost_card")),
                ("This is a card issue.", Some("card")),
                ("退款。", Some("退款")),
                ("类别是退款。", Some("退款")),
            ],
        );
    }

    #[test]
    fn labels_that_differ_only_by_marks_stay_apart() {
        assert_choices(
            &["C", "C++", "C#", "ok", "ok!", "?"],
            &[
                ("C.", Some("C")),
                ("**C++**", Some("C++")),
                ("It is C#.", Some("C#")),
                ("OK!", Some("ok!")),
                ("ok", Some("ok")),
                ("?", Some("?")),
            ],
        );
    }
}
