//! What each row must satisfy, so that a fault in the data is a refusal and never a score.

use lathe_domain::{
    dataset::{
        Row, expected, field,
        image::{Image, MAX_IMAGES_A_VALUE},
        items,
    },
    id::ImageId,
    invalid::Invalid,
    model::tool::Tool,
    prompt::{
        Dialogue, Prompt,
        output::FieldType,
        size::{Footprint, MAX_FILLED_BYTES},
    },
    scoring::{
        find::marked_number,
        judgment::{Judgment, Kind},
    },
    text::{clip, fold, shown},
    version::Version,
};
use serde_json::{Value, json};

use super::{provisional_judgment, shape::Given};
use crate::{
    design::Fields,
    job::{Job, Role},
};

pub struct RowCheck<'a> {
    job: &'a Job,
    fields: &'a Fields,
    /// The inputs that hold images.
    images: Vec<&'a String>,
    judgment: Judgment,
    /// With whether a user message follows the history.
    dialogue: Option<(&'a Dialogue, bool)>,
    footprint: Footprint<'a>,
}

impl<'a> RowCheck<'a> {
    pub fn new(
        job: &'a Job,
        fields: &'a Fields,
        version: Option<&'a Version>,
    ) -> Result<Self, Invalid> {
        let start = version.map(|version| &version.prompt);
        let images = start.map_or(&job.data.images, |prompt| &prompt.images);
        let is_read = |name: &&String| fields.inputs.contains(name);
        if let Some(name) = job.data.images.iter().find(|it| !is_read(it) || !images.contains(it)) {
            let message = format!(
                "the prompt does not read \"{name}\" as an image; remove it here, or add its \
                 placeholder"
            );
            return Err(Invalid::new("dataset.images", message));
        }
        if let (Some(name), Some(_)) = (images.iter().find(is_read), &job.model.program) {
            let message = format!(
                "an agent is sent text only; set this to [] to send \"{name}\" as it is written"
            );
            return Err(Invalid::new("dataset.images", message));
        }
        let system = start.and_then(|prompt| prompt.system.as_ref());
        if system
            .is_some_and(|it| images.iter().any(|name| it.variables().contains(&name.as_str())))
        {
            return Err(Invalid::new(
                "prompt.system",
                "providers take no image here; move it to the text",
            ));
        }
        let judgment = provisional_judgment(job, version)?;
        let dialogue = start.map(|prompt| (&prompt.dialogue, !prompt.template.0.is_empty()));
        let footprint = start.map(Prompt::footprint).unwrap_or_default();
        Ok(Self {
            job,
            fields,
            images: images.iter().filter(is_read).collect(),
            judgment,
            dialogue,
            footprint,
        })
    }

    /// Returns the stored images that the row needs.
    pub fn check(&self, number: u32, row: &Row) -> Result<Vec<ImageId>, Invalid> {
        if !self.footprint.fits_row(row) {
            let message = format!(
                "with row {number} filled in, the prompt is larger than {} MiB; name each field \
                 once, or shorten the row",
                MAX_FILLED_BYTES >> 20
            );
            return Err(Invalid::new(self.job.start.field(), message));
        }
        if let Some(answer) = expected(row, self.fields.expected.as_ref()) {
            self.check_answer(&answer).map_err(|(key, fault)| {
                Invalid::new(
                    key,
                    format!(
                        "row {number} expects \"{}\", which {fault}",
                        clip(&shown(&answer), 40)
                    ),
                )
            })?;
        }
        self.check_dialogue(row)
            .map_err(|(key, fault)| Invalid::new(key, format!("row {number}: {fault}")))?;
        if let Some(outputs) = self.job.data.outputs.as_ref().filter(|it| it.grade.is_some()) {
            outputs
                .peoples_verdict(row)
                .map_err(|fault| Invalid::new("dataset.grade", format!("row {number} {fault}")))?;
        }
        let is_left_to_judges =
            self.job.output.as_ref().is_some_and(|it| it.rule == Some(Judgment::JUDGES));
        if is_left_to_judges
            && !self.job.judges.iter().any(|judge| !judge.confirms && judge.applies_to(row))
        {
            let message = format!("no judge takes row {number}; widen this, or add a judge for it");
            return Err(Invalid::new("judge[0].only", message));
        }

        let mut stored = Vec::new();
        for (name, value) in self.images.iter().filter_map(|name| Some((name, field(row, name)?))) {
            let place = || format!("row {number}, column \"{name}\"");
            let refusal = |why| Invalid::new("dataset.images", format!("{}: {why}", place()));
            let images = Image::all_in(&value).map_err(refusal)?;
            if images.len() * self.footprint.uses(name) > MAX_IMAGES_A_VALUE {
                return Err(refusal(format!(
                    "the prompt would send over {MAX_IMAGES_A_VALUE} images for it; name it once"
                )));
            }
            for image in images {
                let roles = [Role::Task]
                    .into_iter()
                    .chain((0..self.job.alternatives.len()).map(Role::Alternative));
                let mut capabilities = roles.map(|role| (role, self.job.model(role).images));
                if let Some((role, capability)) = capabilities.find(|(_, it)| !it.takes(&image)) {
                    let form = if matches!(image, Image::Url(_)) {
                        "an image's URL"
                    } else {
                        "an image file"
                    };
                    let message = format!(
                        "{} holds {form}, which \"{capability}\" rules out; change one or the other",
                        place()
                    );
                    return Err(Invalid::new(format!("{role}.image_input"), message));
                }
                if let Image::Stored(id) = image {
                    stored.push(id);
                }
            }
        }
        Ok(stored)
    }

    /// Refuses an answer that would not score as right, with the key to blame.
    fn check_answer(&self, answer: &Value) -> Result<(), (&'static str, String)> {
        self.judgment.check_expected(answer).map_err(|fault| ("output.judge", fault))?;
        let names = self.fields.expected.iter().flat_map(|it| it.label_names.values());
        let is_named = |label: &Value| {
            label.is_null() || names.clone().any(|name| fold(name) == fold(&shown(label)))
        };
        if names.clone().next().is_some()
            && !items(answer).iter().all(|label| label.is_object() || is_named(label))
        {
            return Err(("dataset.label_names", "has no name here; add it".into()));
        }
        let Some(output) = self.job.output.as_ref().filter(|_| self.judgment.uses_expected())
        else {
            return Ok(());
        };
        let answer = match self.judgment.kind() {
            Some(Kind::Numeric) => marked_number(&shown(&self.judgment.ideal(answer))).into(),
            _ => self.judgment.cut(answer),
        };
        let typed = output
            .kind
            .map(|kind| json!({"type": kind}))
            .filter(|_| output.kind != Some(FieldType::String));
        let (key, schema) = match (&output.schema, &typed) {
            (Some(schema), _) => {
                ("output.schema_file", Given::new(schema, output.field.as_deref()))
            }
            (None, Some(typed)) => ("output.type", Given::new(typed, None)),
            (None, None) => return Ok(()),
        };
        schema.admits(&answer).map_err(|fault| {
            (key, format!("no reply could give, since this {fault}; change one or the other"))
        })
    }

    fn check_dialogue(&self, row: &Row) -> Result<(), (&'static str, String)> {
        let Some((dialogue, has_text)) = self.dialogue else { return Ok(()) };
        if let Some(history) = &dialogue.history {
            history.check(row, has_text).map_err(|fault| ("dataset.history", fault))?;
        }
        let tools = dialogue.tools_field.as_ref().and_then(|path| field(row, path));
        tools
            .map_or(Ok(()), |tools| Tool::all_in(&tools).map(drop))
            .map_err(|fault| ("dataset.tools", fault))
    }
}
