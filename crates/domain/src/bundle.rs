//! A version with all that it needs, as one file that can go to another machine.
//!
//! A bundle may come from a stranger. So it carries no command and names no key, and nothing in it is
//! taken for an id: it could otherwise pose as a version or a pool that its reader is yet to make.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::{
    dataset::image::{Image, MAX_IMAGE_BYTES, media_type},
    digest::{Digest, sha256, to_json},
    id::{ImageId, PoolId},
    model::{Model, Settings, provider::harmless_key_variable},
    pool::{self, Entry},
    seen::{Mark, SeenRows},
    version::{Notes, Version},
};

/// Room for the largest pool, with embeddings of 2,000 dimensions.
pub const MAX_BYTES: usize = 480 << 20;
const FORMAT: &str = "lathe-bundle";
/// Rises when a release writes what an earlier one would misread.
const REVISION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub version: Version,
    pub pool: Vec<Entry>,
    /// Those of its worked examples.
    pub images: Vec<Picture>,
    /// The rows that it was tuned on.
    pub seen: Vec<Seen>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture(#[serde(with = "hex")] pub Vec<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    columns: Vec<String>,
    #[serde(with = "hex")]
    rows: Vec<u8>,
    /// As text, since many programs round a number of 64 bits.
    marks: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadBundle {
    #[error("this is no bundle, or only part of one; `lathe export ID --format bundle` writes one")]
    Foreign,
    #[error("this bundle is from a later release of lathe; upgrade to read it")]
    TooNew,
    #[error("this bundle is damaged ({0}); export it again")]
    Damaged(String),
    #[error(
        "this version is an agent's, and a bundle holds no program; give a job its prompt and [agent]"
    )]
    Agent,
}

impl Seen {
    pub fn new(rows: &SeenRows, marks: &BTreeSet<Mark>) -> Self {
        let marks = marks.iter().map(|mark| format!("{:016x}", mark.0)).collect();
        Self { columns: rows.columns().into(), rows: rows.bytes(), marks }
    }

    pub fn read(&self) -> Option<(SeenRows, BTreeSet<Mark>)> {
        let marks = self.marks.iter().map(|mark| u64::from_str_radix(mark, 16).ok().map(Mark));
        SeenRows::from_bytes(self.columns.clone(), &self.rows).zip(marks.collect())
    }
}

impl Bundle {
    pub fn write(mut self) -> Result<String, BadBundle> {
        self.remove_credentials()?;
        let contents = to_json(&self);
        Ok(json!({
            "format": FORMAT,
            "revision": REVISION,
            "sha256": checksum(&contents),
            "contents": contents,
        })
        .to_string())
    }

    pub fn read(text: &str) -> Result<Self, BadBundle> {
        let mut file = text
            .parse::<Value>()
            .ok()
            .filter(|file| file["format"] == FORMAT)
            .ok_or(BadBundle::Foreign)?;
        if file["revision"].as_u64() > Some(REVISION) {
            return Err(BadBundle::TooNew);
        } else if file["sha256"] != checksum(&file["contents"]) {
            return Err(damaged("its checksum does not match"));
        }
        let mut bundle: Self = serde_json::from_value(file["contents"].take()).map_err(damaged)?;
        bundle.remove_credentials()?;
        bundle.check().map(|()| bundle)
    }

    /// Whether a version of the reader's own is this one, and may stand for it with its own keys.
    pub fn is(&self, own: &Version) -> bool {
        own.content() == self.version.content() && behaviour(own) == behaviour(&self.version)
    }

    /// Derives the ids of its pool and its version from what they hold.
    pub fn identified(mut self) -> Self {
        let known = self.version.marks();
        if let Some(retrieval) = &mut self.version.prompt.retrieval {
            let digest = Digest::of(&retrieval.pool.comparing);
            let digest = self
                .pool
                .iter()
                .fold(digest, |digest, entry| digest.with(to_json(entry).to_string()));
            retrieval.pool.id = PoolId(digest.uuid());
        }
        let notes = Notes { change_summary: "Came in a bundle.".into(), ..Notes::default() };
        let models = behaviour(&self.version);
        self.version = Version { parent: Some(self.version.id), notes, ..self.version }
            .identified(Some(models));

        let new = &self.version.marks() - &known;
        for seen in &mut self.seen {
            if let Some((rows, marks)) = seen.read() {
                *seen = Seen::new(&rows, &(&marks | &new));
            }
        }
        self
    }

    pub fn images_by_id(&self) -> BTreeMap<ImageId, &[u8]> {
        self.images.iter().map(|Picture(bytes)| (ImageId::of(bytes), &bytes[..])).collect()
    }

    /// A well-known provider's usual variable is the only key left, and it goes to that provider alone.
    fn remove_credentials(&mut self) -> Result<(), BadBundle> {
        let Version { model, measurement, .. } = &mut self.version;
        let model = model.as_mut().ok_or_else(|| damaged("it names no model"))?;
        for model in
            [model].into_iter().chain(measurement.iter_mut().flat_map(|it| &mut it.embedder))
        {
            if model.program.is_some() {
                return Err(BadBundle::Agent);
            }
            let url = Url::parse(&model.url).map_err(damaged)?;
            let Settings { limits, prices, prompt_cache, has_default_cap, .. } = model.settings;
            let api_key_env = harmless_key_variable(&url).map(Into::into);
            model.settings = Settings {
                api_key_env,
                limits,
                prices,
                prompt_cache,
                has_default_cap,
                ..Settings::default()
            };
        }
        Ok(())
    }

    /// What the types cannot promise.
    fn check(&self) -> Result<(), BadBundle> {
        let (prompt, images) = (&self.version.prompt, self.images_by_id());
        let retrieval = prompt.retrieval.as_ref();
        let is_embedded = retrieval.is_some_and(|it| it.pool.comparing.embedder.is_some());
        let widths = BTreeSet::from_iter(
            self.pool.iter().map(|it| it.embedding.as_ref().map_or(0, |it| it.0.len())),
        );
        let is_usable = |model: &Model| {
            model.settings.limits.concurrency > 0
                && model.retries <= 20
                && model.timeout_seconds > 0
        };
        let is_image =
            |bytes: &&[u8]| media_type(bytes).is_some() && bytes.len() <= MAX_IMAGE_BYTES;
        let checks = [
            (
                "its models' limits",
                self.version.model.iter().chain(self.version.embedder()).all(is_usable),
            ),
            ("its pool's size", retrieval.map_or(0, |it| it.pool.rows as usize) == self.pool.len()),
            (
                "its retrieval",
                retrieval.is_none_or(|it| {
                    (1..=100).contains(&it.k) && (1..=pool::MAX_ROWS).contains(&it.pool.rows)
                }),
            ),
            (
                "its embeddings",
                !is_embedded
                    || widths.len() == 1
                        && !widths.contains(&0)
                        && self.version.embedder().is_some(),
            ),
            (
                "its images",
                images.values().all(is_image)
                    && self.version.images().all(|id| images.contains_key(&id)),
            ),
            ("its seen rows", self.seen.iter().all(|seen| seen.read().is_some())),
        ];
        checks
            .into_iter()
            .find(|(_, holds)| !holds)
            .map_or(Ok(()), |(what, _)| Err(damaged(format!("in {what}"))))
    }
}

impl Version {
    /// The stored images that its worked examples show.
    pub fn images(&self) -> impl Iterator<Item = ImageId> {
        let values = self
            .prompt
            .examples
            .iter()
            .flat_map(|it| self.prompt.images.iter().filter_map(|name| it.inputs.get(name)));
        values.flat_map(Image::all_in).flatten().filter_map(|image| match image {
            Image::Stored(id) => Some(id),
            Image::Url(_) => None,
        })
    }
}

fn behaviour(version: &Version) -> Value {
    version.model.iter().chain(version.embedder()).map(Model::behaviour).collect()
}

/// Of the JSON's value and not its text, so that an editor may indent the file.
fn checksum(contents: &Value) -> String {
    sha256(&contents.to_string())
}

fn damaged(cause: impl ToString) -> BadBundle {
    BadBundle::Damaged(cause.to_string())
}
