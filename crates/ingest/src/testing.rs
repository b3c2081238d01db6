//! What the readers' tests share.

use std::{fs, ops::ControlFlow, path::Path};

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Layout, Options};

#[derive(Debug)]
pub struct Loaded {
    pub rows: Value,
    pub detected: String,
    pub warnings: Vec<String>,
}

/// The rows that most fixtures are twins of.
pub fn clean() -> Value {
    json!([{"text": "hi", "label": "a"}, {"text": "ho", "label": "b"}])
}

pub fn job() -> Options {
    laid_out(Layout::default())
}

pub fn laid_out(layout: Layout) -> Options {
    Options {
        layout,
        columns: vec!["label".into(), "text".into()],
        expected: Some("label".into()),
        ..Options::default()
    }
}

pub fn load(name: &str, bytes: impl AsRef<[u8]>, options: &Options) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    load_path(&path, options)
}

pub fn load_path(path: &Path, options: &Options) -> Result<Loaded, String> {
    let mut rows = Vec::new();
    let read =
        super::read(path, options, |it| rows.push(it.clone()), |_| ControlFlow::Continue(()));
    let (_, remarks) = read?;
    let name = Path::new(path.file_name().unwrap());
    Ok(Loaded {
        rows: rows.into(),
        detected: remarks.detected.join(", "),
        warnings: remarks.warnings.iter().map(|warning| warning.within(name)).collect(),
    })
}

#[track_caller]
pub fn rows(name: &str, bytes: impl AsRef<[u8]>) -> Value {
    load(name, bytes, &job()).unwrap().rows
}

#[track_caller]
pub fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, cause: &str) {
    let message = load(name, bytes, &job()).unwrap_err();
    assert!(message.contains(name) && message.contains(cause), "{message}");
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn png() -> Vec<u8> {
    let mut bytes = Vec::new();
    image::RgbImage::new(1, 1)
        .write_to(&mut std::io::Cursor::new(&mut bytes), image::ImageFormat::Png)
        .unwrap();
    bytes
}
