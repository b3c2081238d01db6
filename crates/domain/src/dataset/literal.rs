//! Lists and objects that a table's cell holds as text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::{plain, regex};

/// The list or object that a text spells, as JSON or as Python and NumPy print it.
pub fn parse(text: &str) -> Option<Value> {
    let text = text.trim();
    if !["[", "{", "('", "array(["].iter().any(|start| text.starts_with(start)) {
        return None;
    }
    text.parse()
        .ok()
        .or_else(|| python_as_json(text)?.parse().ok())
        .or_else(|| plain(text).parse().ok())
}

fn python_as_json(text: &str) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|,\s*dtype=[^)]*|[\w.+-]+\(?|\S"#)
    });
    let (mut json, mut follows_value) = (String::new(), false);
    // Whether each open parenthesis is a tuple's, and not that of a call like `array(`.
    let mut are_tuples = Vec::new();
    for token in TOKEN.find_iter(text).map(|token| token.as_str()) {
        let token = match token {
            _ if token.ends_with('(') => {
                are_tuples.push(token == "(");
                if token == "(" { "[" } else { continue }
            }
            ")" if are_tuples.pop()? => "]",
            _ if token == ")" || token.starts_with(',') && token.contains("dtype=") => continue,
            token => token,
        };
        // NumPy puts no commas between items.
        if follows_value && ![",", ":", "]", "}"].contains(&token) {
            json.push(',');
        }
        follows_value = ![",", ":", "[", "{"].contains(&token);
        match token {
            "None" | "nan" => json += "null",
            "True" | "False" => json += &token.to_lowercase(),
            _ if token.starts_with(['\'', '"']) => json += &string(token.get(1..token.len() - 1)?),
            _ => json += token,
        }
    }
    // A tuple of one item ends in a comma.
    Some(json.strip_suffix(",]").map_or(json.clone(), |items| format!("{items}]")))
}

/// The inside of a Python string, as a JSON string.
fn string(inside: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| regex(r#"\\.|""#));
    let escaped = SPECIAL.replace_all(inside, |found: &regex::Captures| match &found[0] {
        "\"" => "\\\"".to_owned(),
        "\\'" => "'".into(),
        "\\x" => "\\u00".into(),
        other => other.into(),
    });
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_reads_the_same_whoever_printed_it() {
        for text in [
            r#"["Oslo", "it's, \"so\""]"#,
            r#"['Oslo', 'it\'s, "so"']"#,
            "['Osl\\x6f'\n 'it\\'s, \"so\"']",
        ] {
            assert_eq!(parse(text), Some(json!(["Oslo", "it's, \"so\""])), "{text}");
        }
        for text in [
            "[“a”, “b”]",
            "('a', 'b')",
            "[np.str_('a'), np.str_('b')]",
            "array(['a', 'b'], dtype=object)",
        ] {
            assert_eq!(parse(text), Some(json!(["a", "b"])), "{text}");
        }
        assert_eq!(
            parse("{'a': None, 'b': [4 27], 'c': True}"),
            Some(json!({"a": null, "b": [4, 27], "c": true}))
        );
    }

    #[test]
    fn text_in_brackets_stays_text() {
        for text in ["[MASK]", "[1] See above", "{name}", "['", "7"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
