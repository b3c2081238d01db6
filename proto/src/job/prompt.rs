//! `[prompt]`: where the first version comes from.

use lathe_domain::{
    dataset::MAX_COLUMNS,
    invalid::Invalid,
    prompt::{Prompt, components::Composition, template::Template},
    text::clip,
};
use lathe_workflows::job::Start;

use crate::{
    schema::checked,
    v1::{self, prompt_spec::Source},
};

pub(super) fn start(spec: v1::PromptSpec) -> Result<Start, Invalid> {
    let mut spec = checked(&spec)?;
    let system = spec.system.take().map(Template);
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
    let template = template.filter(|text| !text.trim().is_empty()).map(Template);
    let (composition, system, template) = if components.is_empty() {
        (None, system, template)
    } else {
        let composition = Composition::new(system, template, components.into_iter().collect())?;
        let (system, template) = composition.assemble();
        // With its components in place, it is held to the same limits.
        let (system, source) =
            (system.map(|system| system.0), Some(Source::Text(template.0.clone())));
        let whole = checked(&v1::PromptSpec { system, source, ..Default::default() });
        let whole = whole.map_err(|invalid| Invalid::new("components", invalid.message))?;
        let template = Some(template).filter(|template| !template.0.trim().is_empty());
        (Some(composition), whole.system.map(Template), template)
    };
    let template =
        template.ok_or_else(|| Invalid::new("text", "the prompt is blank; write one"))?;

    if frozen.iter().any(|passage| passage.trim().is_empty()) {
        return Err(Invalid::new("frozen", "one of these is blank; remove it"));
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
