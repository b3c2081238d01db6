//! From values to a page. Every value is escaped, and the policy allows only our own style and
//! script, by their hashes.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{
    Environment, Error, UndefinedBehavior,
    syntax::SyntaxConfig,
    value::{Serde, Value as Any},
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tonic::Status;

use crate::{filters, scale};

macro_rules! templates {
    ($($name:literal),* $(,)?) => {
        &[$((concat!($name, ".html"), include_str!(concat!("../templates/", $name, ".html"))),)*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates!(
    "base",
    "comparison",
    "dataset",
    "datasets",
    "error",
    "experiment",
    "external",
    "fusion",
    "job",
    "models",
    "optimization",
    "projects",
    "prompts",
    "review",
    "route",
    "row",
    "run",
    "runs",
    "sign-in",
    "upload",
    "version",
    "parts/charts",
    "parts/classes",
    "parts/cost",
    "parts/fields",
    "parts/front",
    "parts/lineup",
    "parts/outcome",
    "parts/prompt",
    "parts/rounds",
    "parts/rows",
    "parts/table",
    "parts/words",
);
const STYLE: &str = include_str!("../assets/style.css");
const SCRIPT: &str = include_str!("../assets/script.js");

/// The content security policy of a report. A live page's adds to it.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; \
         img-src data:; base-uri 'none'"
    )
});

static ENVIRONMENT: LazyLock<Result<Environment, Error>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.add_global("STYLE", Any::from_safe_string(STYLE.into()));
    environment.add_global("SCRIPT", Any::from_safe_string(SCRIPT.into()));
    environment.add_global("POLICY", POLICY.as_str());
    filters::add_to(&mut environment);
    scale::add_to(&mut environment);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    Ok(environment)
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Report,
    Live,
}

/// How much a page holds.
#[derive(Clone, Copy)]
pub struct PageLimits {
    /// The most rows of each outcome.
    pub rows: usize,
    /// Candidates that are shown with their findings and changes.
    candidates: usize,
    /// The most characters of one text.
    chars: usize,
}

impl PageLimits {
    pub const LARGEST: Self = Self { rows: 500, candidates: 200, chars: 300_000 };
    pub const FROM_LARGEST: [Self; 4] = [
        Self::LARGEST,
        Self { rows: 100, candidates: 40, chars: 100_000 },
        Self { rows: 25, candidates: 10, chars: 20_000 },
        Self { rows: 10, candidates: 0, chars: 1_000 },
    ];
}

pub fn page(
    template: &str,
    values: &Value,
    mode: Mode,
    room: PageLimits,
) -> Result<String, Status> {
    // Not `internal`, which callers take for a lost connection and keep retrying.
    let failed = |error: &Error| Status::unimplemented(format!("cannot draw the page: {error:#}"));
    let mut environment = ENVIRONMENT.as_ref().map_err(failed)?.clone();
    // As globals, these reach imported macros too.
    environment.add_global("live", mode == Mode::Live);
    environment.add_global("MAX_ROWS", room.rows);
    environment.add_global("MAX_CANDIDATES", room.candidates);
    environment.add_global("MAX_CHARS", room.chars);
    environment.add_filter("fit", move |text: String| filters::fit(text, room.chars));
    let template = environment.get_template(template).map_err(|it| failed(&it))?;
    template.render(Serde(values)).map_err(|it| failed(&it))
}
