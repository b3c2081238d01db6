//! Every link leads somewhere, and every page is led to.

use lathe_tests::manual::{Page, pages};

/// As GitHub makes them.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&it| it.is_alphanumeric() || " -_".contains(it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Page, link: &str, pages: &[Page]) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path() } else { page.path().with_file_name(file) };
    let Ok(path) = path.canonicalize() else { return false };
    let mut targets = pages.iter().filter(|it| it.path().canonicalize().unwrap() == path);
    fragment.is_empty() || targets.any(|it| it.headings.iter().any(|it| anchor(it) == fragment))
}

#[test]
fn lead_to_a_file_and_a_heading() {
    let (pages, mut broken) = (pages(), Vec::new());
    for page in &pages {
        let local = page.links.iter().filter(|link| !link.starts_with("https://"));
        let astray = local.filter(|link| !leads_somewhere(page, link, &pages));
        broken.extend(astray.map(|link| format!("{}: {link}", page.name)));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_has_every_page() {
    let index = Page::read("docs/README.md");
    for page in pages().iter().filter(|page| page.name != index.name) {
        let is_listed = |name| index.links.iter().any(|link| link == name);
        assert!(page.name.strip_prefix("docs/").is_none_or(is_listed), "{}", page.name);
    }
}
