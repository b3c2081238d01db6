//! Our own prompts, from the template files in `prompts/`. Users' text only ever enters them as
//! values, so nothing in it is expanded.

use std::sync::LazyLock;

use lathe_domain::{
    prompt::Language,
    run::{Cause, Reason},
};
use minijinja::{
    AutoEscape, Environment, Error, UndefinedBehavior,
    syntax::SyntaxConfig,
    value::{Serde, Value as Any},
};
use serde_json::Value;

macro_rules! templates {
    ($($name:literal),*) => {
        &[$(
            (concat!("en-US/", $name), include_str!(concat!("../../prompts/en-US/", $name, ".md"))),
            (concat!("zh-CN/", $name), include_str!(concat!("../../prompts/zh-CN/", $name, ".md"))),
        )*]
    };
}

const TEMPLATES: &[(&str, &str)] =
    templates!("parts", "draft", "bucket", "summary", "rewrite", "rule", "objection");

static ENVIRONMENT: LazyLock<Result<Environment, Error>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    // The built-in filter escapes for HTML, which would garble rows for the model.
    environment.add_filter("json", |value: Any| serde_json::to_string(&value).unwrap_or_default());
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    Ok(environment)
});

/// Renders the named blocks of a template.
pub fn render<const N: usize>(
    language: Language,
    name: &str,
    values: &Value,
    blocks: [&str; N],
) -> Result<[String; N], Cause> {
    let failed = |error: &Error| Cause::new(Reason::Internal, format!("{error:#}"));
    let environment = ENVIRONMENT.as_ref().map_err(failed)?;
    let template =
        environment.get_template(&format!("{language}/{name}")).map_err(|it| failed(&it))?;
    let mut rendered = template.render_captured(Serde(values)).map_err(|it| failed(&it))?;
    let mut texts = [const { String::new() }; N];
    for (text, block) in texts.iter_mut().zip(blocks) {
        let block = rendered.with_state_mut(|state| state.render_block(block));
        *text = block.map_err(|it| failed(&it))?.trim().to_owned();
    }
    Ok(texts)
}
