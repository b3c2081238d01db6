//! `[prompt]`: where the first version comes from.

use lathe_domain::{
    dataset::MAX_COLUMNS,
    invalid::Invalid,
    job::Start,
    prompt::{Prompt, components::Composition, template::Template},
    text::clip,
};

use super::text;
use crate::v1::{self, prompt_spec::Source};

const MAX_TEMPLATE_CHARS: usize = 500_000;
const MAX_FROZEN: usize = 100;

pub(super) fn start(mut spec: v1::PromptSpec) -> Result<Start, Invalid> {
    let system = text("system", spec.system.take(), MAX_TEMPLATE_CHARS)?.map(Template);
    let start = match spec.source.take() {
        Some(Source::Text(template)) => return written(system, Some(template), spec),
        None if !spec.components.is_empty() => return written(system, None, spec),
        Some(Source::Version(id)) => Start::Version(id),
        Some(Source::Name(name)) => Start::Series(name),
        Some(Source::Experiment(id)) => Start::Experiment(id),
        None => Start::Dataset,
    };
    let given = [
        ("system", system.is_some()),
        ("components", !spec.components.is_empty()),
        ("frozen", !spec.frozen.is_empty()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(Invalid::new(key, "this goes with prompt.text or prompt.file only")),
        None => Ok(start),
    }
}

fn written(
    system: Option<Template>,
    template: Option<String>,
    v1::PromptSpec { components, frozen, .. }: v1::PromptSpec,
) -> Result<Start, Invalid> {
    let template = text("text", template, MAX_TEMPLATE_CHARS)?.map(Template);
    let (composition, system, template) = if components.is_empty() {
        (None, system, template)
    } else {
        let composition = Composition::new(system, template, components.into_iter().collect())?;
        let (system, template) = composition.assemble();
        let limited =
            |it: Option<Template>| text("components", it.map(|it| it.0), MAX_TEMPLATE_CHARS);
        (Some(composition), limited(system)?.map(Template), limited(Some(template))?.map(Template))
    };
    let template =
        template.ok_or_else(|| Invalid::new("text", "the prompt is blank; write one"))?;

    if frozen.len() > MAX_FROZEN || frozen.iter().any(|passage| passage.trim().is_empty()) {
        return Err(Invalid::new(
            "frozen",
            format!("give at most {MAX_FROZEN} passages, none blank"),
        ));
    }
    let prompt = Prompt { system, frozen, ..Prompt::plain(template) };
    if prompt.variables().len() > MAX_COLUMNS {
        let message = format!(
            "the prompt names more than {MAX_COLUMNS} fields, which no dataset has; write \\{{{{ for braces that are text"
        );
        return Err(Invalid::new("text", message));
    }
    if let Some(passage) = prompt.lost_passage() {
        let message = format!("the prompt does not hold {:?}; copy it exactly", clip(passage, 80));
        return Err(Invalid::new("frozen", message));
    }
    let Prompt { system, template, frozen, .. } = prompt;
    Ok(Start::Text { system, template, composition, frozen })
}
