//! `{{name}}` substitution. There is no other syntax, so that any text can be a prompt.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    dataset::{Row, field, image::Image},
    model::call::Message,
    text::shown,
};

/// Text with placeholders. `\{{name}}` stands for a literal `{{name}}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template(pub String);

enum Piece<'a> {
    Text(&'a str),
    Placeholder(&'a str),
    /// An escaped placeholder, without its backslash.
    Literal(&'a str),
}

impl Template {
    /// The placeholders' names, each once, in order of appearance.
    pub fn variables(&self) -> Vec<&str> {
        distinct(self.placeholders())
    }

    /// The placeholders' names, each as often as it stands.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.pieces().into_iter().filter_map(|piece| match piece {
            Piece::Placeholder(name) => Some(name),
            Piece::Text(_) | Piece::Literal(_) => None,
        })
    }

    /// Substitutes in one pass, so template syntax inside a row stays data.
    pub fn render(&self, row: &Row) -> String {
        self.message(row, &[]).content
    }

    /// The same as a user's message, in which the named variables are images.
    pub fn message(&self, row: &Row, images: &[String]) -> Message {
        let mut message = Message::user(String::with_capacity(self.0.len()));
        for piece in self.pieces() {
            match piece {
                Piece::Text(plain) | Piece::Literal(plain) => message.content += plain,
                Piece::Placeholder(name) => {
                    let value = &*field(row, name).unwrap_or_default();
                    let at = message.content.len();
                    // Rows have been checked, so only an open placeholder is no image.
                    match images.iter().any(|it| it == name).then(|| Image::all_in(value)) {
                        Some(Ok(all)) => message.images.extend(all.into_iter().map(|it| (at, it))),
                        _ => message.content += &shown(value),
                    }
                }
            }
        }
        message
    }

    /// How many bytes every rendering starts with.
    pub fn lead(&self) -> usize {
        let fixed = self.pieces().into_iter().map_while(|piece| match piece {
            Piece::Text(plain) | Piece::Literal(plain) => Some(plain.len()),
            Piece::Placeholder(_) => None,
        });
        fixed.sum()
    }

    pub fn rename<'a>(&'a self, new_name: impl Fn(&'a str) -> &'a str) -> Template {
        self.replace(|name| placeholder(new_name(name)))
    }

    /// Puts these templates in the place of their names.
    pub fn fill(&self, parts: &BTreeMap<String, String>) -> Template {
        self.replace(|name| parts.get(name).cloned().unwrap_or_else(|| placeholder(name)))
    }

    /// With [`defuse`] applied to its escaped placeholders.
    pub fn defused(&self, names: &[&str]) -> Template {
        let pieces = self.pieces().into_iter().map(|piece| match piece {
            Piece::Text(plain) => plain.to_owned(),
            Piece::Literal(plain) => defuse(plain, names).unwrap_or_else(|| format!("\\{plain}")),
            Piece::Placeholder(name) => placeholder(name),
        });
        Template(pieces.collect())
    }

    fn replace<'a>(&'a self, replacement: impl Fn(&'a str) -> String) -> Template {
        let pieces = self.pieces().into_iter().map(|piece| match piece {
            Piece::Text(plain) => plain.to_owned(),
            Piece::Literal(plain) => format!("\\{plain}"),
            Piece::Placeholder(name) => replacement(name),
        });
        Template(pieces.collect())
    }

    /// What stands before, between and after the placeholders, as it is written.
    pub(super) fn gaps(&self) -> Vec<String> {
        let (mut gaps, mut gap) = (Vec::new(), String::new());
        for piece in self.pieces() {
            match piece {
                Piece::Text(plain) => gap += plain,
                Piece::Literal(plain) => gap.extend(["\\", plain]),
                Piece::Placeholder(_) => gaps.push(std::mem::take(&mut gap)),
            }
        }
        gaps.push(gap);
        gaps
    }

    /// The text around the placeholders.
    pub fn prose(&self) -> String {
        self.render(&Row::new())
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let text = self.0.as_str();
        let (mut pieces, mut done, mut from) = (Vec::new(), 0, 0);
        while let Some(open) = text[from..].find("{{").map(|at| from + at) {
            let Some((name, length)) = leading_placeholder(&text[open..]) else {
                from = open + 1;
                continue;
            };
            from = open + length;
            pieces.extend(match text[done..open].strip_suffix('\\') {
                Some(before) => [Piece::Text(before), Piece::Literal(&text[open..from])],
                None => [Piece::Text(&text[done..open]), Piece::Placeholder(name)],
            });
            done = from;
        }
        pieces.push(Piece::Text(&text[done..]));
        pieces
    }
}

pub fn placeholder(name: &str) -> String {
    format!("{{{{{name}}}}}")
}

/// A text that is sent as it is, wherever in a template it is put.
pub fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        escaped.extend(leading_placeholder(&text[at..]).map(|_| '\\'));
        escaped.push(letter);
    }
    escaped
}

pub(super) fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// `text` with `{ {name}}` for each placeholder of these names, if it has any.
pub(super) fn defuse(text: &str, names: &[&str]) -> Option<String> {
    let mut defused = String::new();
    for (at, letter) in text.char_indices() {
        defused.push(letter);
        if leading_placeholder(&text[at..]).is_some_and(|(name, _)| names.contains(&name)) {
            defused.push(' ');
        }
    }
    (defused != text).then_some(defused)
}

/// Whether a column can be named in a template.
pub fn can_name(column: &str) -> bool {
    leading_placeholder(&placeholder(column)).is_some_and(|(name, _)| name == column)
}

/// The name and length of the placeholder that `text` starts with. Quotes rule one out, so that
/// JSON such as `{{"a": 1}}` is plain text.
fn leading_placeholder(text: &str) -> Option<(&str, usize)> {
    let inside = text.strip_prefix("{{")?;
    let end = inside.find(['{', '}', '"', '\n'])?;
    let name = inside[..end].trim();
    let is_name = !name.is_empty() && !name.starts_with('\'');
    (is_name && inside[end..].starts_with("}}")).then_some((name, end + 4))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn render(template: &str, row: Value) -> String {
        Template(template.into()).render(row.as_object().unwrap())
    }

    #[test]
    fn values_are_shown_as_the_file_has_them() {
        let row = json!({"a b": "x", "none": null, "obj": {"z": 1, "a": [true]}, "问": 2.5});
        assert_eq!(
            render("{{ a b }}|{{none}}|{{obj}}|{{问}}", row),
            r#"x||{"z":1,"a":[true]}|2.5"#
        );
    }

    #[test]
    fn other_braces_stay() {
        let text = r#"{"a": {"b": 1}} {{"c": 2}} {{'d': 3}} {{}} x^{{2"#;
        assert_eq!(render(text, json!({})), text);
        assert_eq!(render("{{{a}}}", json!({"a": 1})), "{1}");
    }

    #[test]
    fn a_backslash_makes_a_placeholder_literal() {
        let template = Template(r"\{{a}} {{b}}".into());
        assert_eq!(template.variables(), ["b"]);
        assert_eq!(render(&template.0, json!({"a": 1, "b": 2})), "{{a}} 2");
        assert_eq!(template.rename(|_| "c").0, r"\{{a}} {{c}}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn data_is_never_expanded(data in r"(\{\{|\}\}|a|b|\\| |é){0,12}") {
            let text = render("<{{a}}>", json!({"a": data, "b": "leak"}));
            prop_assert_eq!(text, format!("<{data}>"));
        }

        #[test]
        fn a_literal_is_sent_as_it_is(text in r"(\{\{|\}\}|\{|a|\\| |é){0,12}") {
            prop_assert_eq!(render(&literal(&text), json!({"a": "leak"})), text);
        }

        #[test]
        fn renaming_to_the_same_names_keeps_the_meaning(text in r#"(\{|\}|a|"|\\| |é|\n){0,24}"#) {
            let (template, row) = (Template(text), json!({"a": "x"}));
            let row = row.as_object().unwrap();
            prop_assert_eq!(template.rename(|name| name).render(row), template.render(row));
        }
    }
}
