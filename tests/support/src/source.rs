//! The project's own Rust source, for the tests that hold it to a rule.

use std::{
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};

/// Each Rust file below a folder, with its text up to its unit tests.
pub fn files(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths =
        ignore::Walk::new(folder).map(|entry| entry.expect("the source is readable").into_path());
    let is_product = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs")
    };
    let read = |path| {
        let text = fs::read_to_string(&path).expect("the source is readable");
        let end = ["mod tests {", "pub(crate) mod tests {"]
            .map(|it| text.find(&format!("#[cfg(test)]\n{it}")));
        (path, text[..end.into_iter().flatten().next().unwrap_or(text.len())].to_owned())
    };
    paths.filter(is_product).map(read).collect()
}

/// The string literals of some source, as they are written but without their quotes.
pub fn string_literals(text: &str) -> Vec<String> {
    fn within(tokens: TokenStream) -> Vec<String> {
        let of_token = |token| match token {
            TokenTree::Group(group) if group.stream().to_string().starts_with("doc =") => vec![],
            TokenTree::Group(group) => within(group.stream()),
            TokenTree::Literal(literal) => {
                Vec::from_iter(literal.to_string().split('"').nth(1).map(String::from))
            }
            _ => vec![],
        };
        tokens.into_iter().flat_map(of_token).collect()
    }
    within(text.parse().expect("the source is readable"))
}
