//! A page's form, as a browser would send it.

use regex::Regex;
use url::form_urlencoded::Serializer;

#[derive(Clone, Debug)]
pub struct Form(Vec<(String, String)>);

impl Form {
    /// Of a page with one form that has fields.
    pub fn of(page: &str) -> Self {
        let fields = Regex::new(
            r#"(?xs) <input[^>]*?\ name="(?<input>[^"]+)"[^>]*?\ value="(?<value>[^"]*)"(?<flags>[^>]*)>
            | <textarea\ name="(?<textarea>[^"]+)"[^>]*>\n?(?<text>.*?)</textarea>
            | <select\ name="(?<select>[^"]+)">.*?value="(?<chosen>[^"]*)"\ selected"#,
        );
        let mut form = Vec::new();
        for found in fields.expect("a pattern").captures_iter(page) {
            let any = |names: [&str; 3]| {
                names.into_iter().find_map(|it| found.name(it)).map_or("", |it| it.as_str())
            };
            if !found[0].contains("checkbox") || found["flags"].contains("checked") {
                let (name, value) =
                    (any(["input", "textarea", "select"]), any(["value", "text", "chosen"]));
                form.push((name.into(), unescaped(value)));
            }
        }
        Self(form)
    }

    pub fn get(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|it| it.0 == name).map(|it| it.1.as_str()).collect()
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.retain(|it| it.0 != name);
        self.0.push((name.into(), value.to_string()));
        self
    }

    pub fn encoded(&self) -> String {
        let pairs = self.0.iter().map(|(name, value)| (name, value.replace('\n', "\r\n")));
        Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

/// The header and the body that send one file, and a field before it.
pub fn multipart(
    (field, value): (&str, &str),
    name: &str,
    contents: &str,
) -> (&'static str, String) {
    let part = "--edge\r\nContent-Disposition: form-data; name=";
    let body = format!(
        "{part}\"{field}\"\r\n\r\n{value}\r\n{part}\"file\"; filename=\"{name}\"\r\n\r\n{contents}\r\n--edge--\r\n"
    );
    ("Content-Type: multipart/form-data; boundary=edge", body)
}

pub fn unescaped(html: &str) -> String {
    let entities = [
        ("&quot;", "\""),
        ("&#x27;", "'"),
        ("&#x2f;", "/"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&amp;", "&"),
    ];
    entities
        .into_iter()
        .fold(html.into(), |text: String, (entity, letter)| text.replace(entity, letter))
}
