//! The README and the docs, as the tests read them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[derive(Default)]
pub struct Page {
    /// From the checkout.
    pub name: String,
    pub text: String,
    pub blocks: Vec<Block>,
    /// The code within lines.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
}

pub struct Block {
    pub language: String,
    pub code: String,
    /// It stands under `<!-- not run: REASON -->`.
    pub is_excused: bool,
}

/// A table's row, below its head.
pub struct Row {
    pub heading: String,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub spans: Vec<String>,
}

pub fn pages() -> Vec<Page> {
    let mut names = ["README.md", "CHANGELOG.md", "ARCHITECTURE.md", "clients/python/README.md"]
        .map(String::from)
        .to_vec();
    for folder in ["docs", "examples"] {
        for entry in fs::read_dir(Path::new(CHECKOUT).join(folder)).expect("a folder") {
            names.push(format!("{folder}/{}", entry.expect("an entry").file_name().display()));
        }
    }
    names.sort();
    names.iter().filter(|name| name.ends_with(".md")).map(|name| Page::read(name)).collect()
}

impl Page {
    pub fn read(name: &str) -> Self {
        let mut page = Self { name: name.into(), ..Self::default() };
        let source = fs::read_to_string(page.path()).expect("a page");
        let (mut cell, mut cells) = (Cell::default(), Vec::<Cell>::new());
        let mut is_excused = false;
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Text(text) => cell.text.push_str(&text),
                Event::Code(code) => {
                    cell.text.push_str(&code);
                    cell.spans.push(code.to_string());
                    page.spans.push(code.to_string());
                }
                Event::Html(html) => is_excused = html.starts_with("<!-- not run: "),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => cell = Cell::default(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(cell.text.clone()),
                Event::End(TagEnd::TableCell) => cells.push(std::mem::take(&mut cell)),
                Event::End(TagEnd::TableHead) => cells.clear(),
                Event::End(TagEnd::TableRow) => page.rows.push(Row {
                    heading: page.headings.last().cloned().unwrap_or_default(),
                    cells: std::mem::take(&mut cells),
                }),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    let is_excused = std::mem::take(&mut is_excused);
                    page.blocks.push(Block { language, code: String::new(), is_excused });
                    cell = Cell::default();
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().expect("a block").code = std::mem::take(&mut cell.text);
                }
                _ => {}
            }
        }
        Self { text: source, ..page }
    }

    pub fn path(&self) -> PathBuf {
        Path::new(CHECKOUT).join(&self.name)
    }

    /// The code in one column of the tables under a heading.
    pub fn column(&self, heading: &str, column: usize) -> BTreeSet<String> {
        let rows = self.rows.iter().filter(|row| row.heading == heading);
        rows.flat_map(|row| row.cells[column].spans.clone()).collect()
    }

    /// The page as a reader follows it, for bash. A `sh` block is run. A `toml` block calls `job`
    /// with its place among the blocks. An `output` block is left to the caller.
    pub fn script(&self) -> String {
        let step = |(place, block): (usize, &Block)| match block.language.as_str() {
            _ if block.is_excused => String::new(),
            "sh" => block.code.clone(),
            "toml" => format!("job {place}\n"),
            _ => String::new(),
        };
        self.blocks.iter().enumerate().map(step).collect()
    }
}
