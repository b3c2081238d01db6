//! What each row must satisfy, so that a fault in the data is a refusal and never a score.

use lathe_domain::{
    dataset::{
        Row, expected,
        image::{Image, MAX_IMAGES_A_VALUE},
    },
    id::ImageId,
    invalid::Invalid,
    prompt::{
        Prompt,
        size::{Footprint, MAX_FILLED_BYTES},
    },
    scoring::judgment::Judgment,
    text::{clip, shown},
    version::Version,
};

use crate::{design::Fields, job::Job};

pub struct RowCheck<'a> {
    job: &'a Job,
    fields: &'a Fields,
    /// The inputs that hold images.
    images: Vec<&'a String>,
    judgment: Option<&'a Judgment>,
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
                "the prompt does not read \"{name}\" as an image; remove it here, or add its placeholder"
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
        let judgment = job
            .output
            .as_ref()
            .map_or(version.map(|it| &it.default_judgment), |it| it.rule.as_ref());
        let footprint = start.map(Prompt::footprint).unwrap_or_default();
        Ok(Self {
            job,
            fields,
            images: images.iter().filter(is_read).collect(),
            judgment,
            footprint,
        })
    }

    /// Returns the stored images that the row needs.
    pub fn check(&self, number: u32, row: &Row) -> Result<Vec<ImageId>, Invalid> {
        if !self.footprint.fits_row(row) {
            let message = format!(
                "with row {number} filled in, the prompt is larger than {} MiB; name each field once, or shorten the row",
                MAX_FILLED_BYTES >> 20
            );
            return Err(Invalid::new(self.job.start.field(), message));
        }
        if let Some(answer) = expected(row, self.fields.expected.as_deref()).map(shown)
            && let Some(Err(fault)) = self.judgment.map(|judgment| judgment.check_expected(&answer))
        {
            let answer = clip(&answer, 40);
            let message = format!("row {number} expects \"{answer}\", which {fault}");
            return Err(Invalid::new("output.judge", message));
        }

        let is_left_to_judges =
            self.job.output.as_ref().is_some_and(|it| it.rule == Some(Judgment::Judges));
        if is_left_to_judges && !self.job.judges.iter().any(|judge| judge.applies_to(row)) {
            let message = format!("no judge takes row {number}; widen this, or add a judge for it");
            return Err(Invalid::new("judge[0].only", message));
        }

        let mut stored = Vec::new();
        for (name, value) in self.images.iter().filter_map(|name| Some((name, row.get(*name)?))) {
            let place = || format!("row {number}, column \"{name}\"");
            let refusal = |why| Invalid::new("dataset.images", format!("{}: {why}", place()));
            let images = Image::all_in(value).map_err(refusal)?;
            if images.len() * self.footprint.uses(name) > MAX_IMAGES_A_VALUE {
                return Err(refusal(format!(
                    "the prompt would send over {MAX_IMAGES_A_VALUE} images for it; name it once"
                )));
            }
            for image in images {
                let capability = self.job.model.images;
                if !capability.takes(&image) {
                    let form = if matches!(image, Image::Url(_)) {
                        "an image's URL"
                    } else {
                        "an image file"
                    };
                    let message = format!(
                        "{} holds {form}, which \"{capability}\" rules out; change one or the other",
                        place()
                    );
                    return Err(Invalid::new("model.image_input", message));
                }
                if let Image::Stored(id) = image {
                    stored.push(id);
                }
            }
        }
        Ok(stored)
    }
}
