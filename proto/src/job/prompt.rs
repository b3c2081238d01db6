//! `[prompt]`: where the first version comes from.

use lathe_domain::{
    dataset::{MAX_COLUMNS, chat},
    invalid::Invalid,
    model::{call::Speaker, tool::Tool},
    prompt::{
        Dialogue, Prompt,
        components::Composition,
        history::History,
        template::{Template, placeholder},
    },
    text::clip,
};
use lathe_workflows::job::{Data, Start};
use serde_json::Value;

use crate::{
    schema::checked,
    v1::{self, prompt_spec::Source},
};

pub(super) fn start(spec: v1::PromptSpec, data: &Data) -> Result<Start, Invalid> {
    let mut spec = checked(&spec)?;
    let system = spec.system.take().map(Template);
    let start = match spec.source.take() {
        Some(Source::Text(template)) => {
            return written(system, Vec::new(), Some(template), spec, data);
        }
        Some(Source::Messages(_)) if system.is_some() => {
            return Err(Invalid::new("system", "give this or prompt.messages_file, not both"));
        }
        Some(Source::Messages(json)) => {
            let mut turns = messages(&json).map_err(|why| Invalid::new("messages_file", why))?;
            let text = turns.pop_if(|(role, _)| *role == Speaker::User).map(|(_, text)| text);
            let has_system = turns.first().is_some_and(|(role, _)| *role == Speaker::System);
            let system = has_system.then(|| Template(turns.remove(0).1));
            if let Some(name) = turns
                .iter()
                .find_map(|(_, text)| Template(text.clone()).placeholders().next().map(placeholder))
            {
                let message = format!(
                    "{name} would be sent as it is; move it to the first system message or the \
                     last user message"
                );
                return Err(Invalid::new("messages_file", message));
            }
            return written(system, turns, text, spec, data);
        }
        None if !spec.components.is_empty() || data.history.is_some() => {
            return written(system, Vec::new(), None, spec, data);
        }
        Some(Source::Version(id)) => Start::Version(id),
        Some(Source::Name(name)) => Start::Series(name),
        Some(Source::Experiment(id)) => Start::Experiment(id),
        Some(Source::Route(name)) => Start::Route(name),
        Some(Source::Bundle(_)) => {
            return Err(Invalid::new(
                "bundle",
                "a server reads no file; import it, and give its version",
            ));
        }
        None => Start::Dataset,
    };
    let given = [
        ("system", system.is_some()),
        ("components", !spec.components.is_empty()),
        ("frozen", !spec.frozen.is_empty()),
        ("tools_file", spec.tools.is_some()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(Invalid::new(key, "this goes with prompt.text or prompt.file only")),
        None => Ok(start),
    }
}

fn messages(json: &str) -> Result<Vec<(Speaker, String)>, &'static str> {
    let whole: Value = json.parse().unwrap_or_default();
    let messages = chat::messages(whole.get("messages").unwrap_or(&whole));
    let message = |message: &Value| Some((chat::role(message)?.parse().ok()?, chat::text(message)));
    let turns = messages.and_then(|messages| messages.iter().map(message).collect());
    turns.ok_or(
        "give a JSON list of messages, each with its content and the role system, user or \
         assistant",
    )
}

fn dialogue(
    turns: Vec<(Speaker, String)>,
    tools: Option<String>,
    system: Option<&Template>,
    has_text: bool,
    data: &Data,
) -> Result<Dialogue, Invalid> {
    let history = |column: &String| {
        // With no text to follow it, a last turn of the assistant's can only be the answer.
        let holds_answer = !has_text || data.expected.iter().any(|it| it.paths.contains(column));
        let part = if holds_answer && !column.ends_with(".prompt") { ".prompt" } else { "" };
        History {
            path: format!("{column}{part}"),
            replaces: system.map(|system| system.prose().trim().into()),
        }
    };
    let tools = Tool::all_in(&tools.into()).map_err(|why| Invalid::new("tools_file", why))?;
    Ok(Dialogue {
        turns,
        history: data.history.as_ref().map(history),
        tools,
        tools_field: data.tools.clone(),
    })
}

fn written(
    system: Option<Template>,
    turns: Vec<(Speaker, String)>,
    template: Option<String>,
    v1::PromptSpec { components, frozen, tools, .. }: v1::PromptSpec,
    data: &Data,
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
    let dialogue = dialogue(turns, tools, system.as_ref(), template.is_some(), data)?;
    let template = template
        .or(data.history.as_ref().map(|_| Template::default()))
        .ok_or_else(|| Invalid::new("text", "the prompt is blank; write one"))?;

    if frozen.iter().any(|passage| passage.trim().is_empty()) {
        return Err(Invalid::new("frozen", "one of these is blank; remove it"));
    }
    let prompt = Prompt { system, frozen, ..Prompt::plain(template) };
    if prompt.variables().len() > MAX_COLUMNS {
        let message = format!(
            "the prompt names more than {MAX_COLUMNS} fields, which no dataset has; write \\{{{{ \
             for braces that are text"
        );
        return Err(Invalid::new("text", message));
    }
    if let Some(passage) = prompt.lost_passage() {
        let message = format!("the prompt does not hold {:?}; copy it exactly", clip(passage, 80));
        return Err(Invalid::new("frozen", message));
    }
    let Prompt { system, template, frozen, .. } = prompt;
    Ok(Start::Text { system, template, composition, frozen, dialogue: dialogue.into() })
}
