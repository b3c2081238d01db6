//! Holds the top-level modules of every crate to layers: none may use another that uses it.

#![allow(clippy::expect_used)]

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use lathe_tests::source;
use proc_macro2::{TokenStream, TokenTree};

/// For each module, the modules that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// Every path in some source, with each `a::{b, c}` multiplied out.
fn paths(prefix: &[String], tokens: TokenStream) -> Vec<Vec<String>> {
    let (mut found, mut path, mut colons) = (Vec::new(), prefix.to_vec(), 0);
    for token in tokens {
        if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
            colons += 1;
            continue;
        }
        if std::mem::take(&mut colons) != 2 {
            found.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        match token {
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) => found.extend(paths(&path, group.stream())),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    found.push(path);
    found
}

/// `files` are a crate's, each with its path below `src`.
fn imports(files: &[(String, String)]) -> Imports {
    let paths_of = |text: &str| paths(&[], text.parse().expect("the source is Rust"));
    let place = |file: &str| -> Vec<String> {
        file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(Into::into).collect()
    };
    let is_root = |(file, _): &&(String, String)| ["lib.rs", "main.rs"].contains(&file.as_str());
    let modules = files.iter().filter(|file| !is_root(file));
    let mut imports: Imports =
        modules.clone().map(|(file, _)| (place(file).remove(0), BTreeSet::new())).collect();

    // A name that the root imports stands for the module that it comes from.
    let mut homes: BTreeMap<_, _> = imports.keys().map(|it| (it.clone(), it.clone())).collect();
    for mut path in files.iter().filter(is_root).flat_map(|(_, text)| paths_of(text)) {
        path.retain(|part| part != "self" && part != "crate");
        if let [module, .., name] = &path[..]
            && imports.contains_key(module)
        {
            homes.entry(name.clone()).or_insert(module.clone());
        }
    }

    for (file, text) in modules {
        let place = place(file);
        for path in paths_of(text) {
            let ups = path.iter().take_while(|part| *part == "super").count();
            let from_root = match path.first() {
                Some(first) if first == "crate" => path.get(1),
                _ => path.get(ups).filter(|_| ups == place.len()),
            };
            let other = from_root.and_then(|name| homes.get(name)).filter(|it| **it != place[0]);
            imports.entry(place[0].clone()).or_default().extend(other.cloned());
        }
    }
    imports
}

/// What remains after peeling off, again and again, the modules that use no other or that none uses.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for (module, used) in &mut imports {
            let is_used = before.values().any(|others| others.contains(module));
            used.retain(|other| is_used && before.contains_key(other));
        }
        imports.retain(|_, used| !used.is_empty());
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_between_its_modules() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut crates = BTreeMap::<_, Vec<_>>::new();
    for (path, text) in source::files(&repository) {
        let path = path.strip_prefix(&repository).unwrap().to_str().unwrap();
        if let Some((name, file)) = path.split_once("/src/") {
            let (name, file) = match file.strip_prefix("bin/").and_then(|it| it.split_once('/')) {
                Some((binary, file)) => (binary, file),
                None => (name, file),
            };
            crates.entry(name.to_owned()).or_default().push((file.to_owned(), text));
        }
    }
    assert!(imports(&crates["coordinator"])["api"].contains("engine"));
    let found = crates.iter().map(|(name, files)| (name, cycles(imports(files))));
    assert_eq!(Vec::from_iter(found.filter(|(_, cycles)| !cycles.is_empty())), []);
}

#[test]
fn a_cycle_is_found_however_its_imports_are_written() {
    let crate_with = |file: &str, text: &str| {
        let files = [("lib.rs", "pub use self::a::A;"), ("a.rs", "use crate::b::B;"), (file, text)];
        cycles(imports(&files.map(|(file, text)| (file.into(), text.into()))))
    };
    for (file, text) in [
        ("b.rs", "use crate::a::A;"),
        ("b.rs", "use crate::{c, a::{A, Other}};"),
        ("b.rs", "use crate::A;"),
        ("b/mod.rs", "fn f(a: super::a::A) {}"),
        ("b/inner.rs", "use super::super::a;"),
    ] {
        assert_eq!(Vec::from_iter(crate_with(file, text).keys()), ["a", "b"], "{text}");
    }
    assert!(crate_with("b/inner.rs", "use super::a; // crate::a").is_empty());
}
