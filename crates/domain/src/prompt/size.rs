//! How large a prompt grows when it is filled, worked out without filling it.
//!
//! A short template can stand for gigabytes, as each placeholder is a copy of a component or of a
//! row's field. A job's own prompt is measured against every row before the run starts. A rewrite
//! comes later, so it may repeat a field only a few times, or as often as its parent did.

use std::collections::BTreeMap;

use crate::{
    dataset::{Row, field},
    prompt::{Prompt, components::RewriteError, template::Template},
    text::shown,
};

/// The largest size of a prompt's text with its components and a row filled in: two million tokens.
pub const MAX_FILLED_BYTES: usize = 8 << 20;
const MAX_REPEATS: usize = 10;

/// Some templates' own length, and how often each placeholder stands in them.
#[derive(Default)]
pub struct Footprint<'a> {
    bytes: usize,
    uses: BTreeMap<&'a str, usize>,
}

impl<'a> Footprint<'a> {
    pub fn of(templates: impl IntoIterator<Item = &'a Template>) -> Self {
        let mut footprint = Self::default();
        for template in templates {
            footprint.bytes += template.0.len();
            template.placeholders().for_each(|name| *footprint.uses.entry(name).or_default() += 1);
        }
        footprint
    }

    pub fn uses(&self, name: &str) -> usize {
        self.uses.get(name).copied().unwrap_or(0)
    }

    pub fn fits(&self, bytes_of: impl Fn(&str) -> usize) -> bool {
        let filling = self.uses.iter().map(|(name, uses)| uses * bytes_of(name));
        self.bytes + filling.sum::<usize>() <= MAX_FILLED_BYTES
    }

    pub fn fits_row(&self, row: &Row) -> bool {
        self.fits(|name| field(row, name).map_or(0, |value| shown(&value).len()))
    }

    /// `parent` is empty for a prompt that has none.
    pub fn check_repeats(&self, parent: &Footprint) -> Result<(), RewriteError> {
        let is_excess =
            |&(name, &uses): &(&&str, &usize)| uses > parent.uses(name).max(MAX_REPEATS);
        match self.uses.iter().find(is_excess) {
            Some((name, &uses)) => Err(RewriteError::Repeats { name: (*name).into(), uses }),
            None => Ok(()),
        }
    }
}

impl Prompt {
    pub fn footprint(&self) -> Footprint<'_> {
        Footprint::of(self.system.iter().chain([&self.template]))
    }

    /// [`Self::with_text`], for a text that a model or a program has written.
    pub fn rewritten(&self, component: &str, text: String) -> Result<Self, RewriteError> {
        if let Some(composition) = &self.composition {
            let mut composition = composition.clone();
            composition.components.insert(component.into(), text.clone());
            composition.check_size()?;
        }
        let prompt = self.clone().with_text(component, text);
        prompt.footprint().check_repeats(&self.footprint())?;
        Ok(prompt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prompt::{
        components::{Composition, WHOLE},
        tests::{plain, row},
    };

    #[test]
    fn a_field_counts_as_often_as_it_stands() {
        let large = row(&"x".repeat(1 << 20));
        assert!(plain(&"{{text}}".repeat(7)).footprint().fits_row(&large));
        assert!(!plain(&"{{text}}".repeat(8)).footprint().fits_row(&large));
    }

    #[test]
    fn a_rewrite_repeats_a_field_no_more_than_a_few_times_or_than_its_parent() {
        let rewrite = |before: usize, after: usize| {
            plain(&"{{text}}".repeat(before)).rewritten(WHOLE, "{{text}}".repeat(after)).map(drop)
        };
        assert_eq!([rewrite(1, 10), rewrite(30, 30)], [Ok(()), Ok(())]);
        assert_eq!(rewrite(1, 11), Err(RewriteError::Repeats { name: "text".into(), uses: 11 }));
    }

    #[test]
    fn a_rewritten_component_is_measured_before_it_is_put_in_each_of_its_places() {
        let frame = Template("{{c}}".repeat(20_000));
        let composition = Composition::new(None, Some(frame), [("c".into(), "x".into())].into());
        let prompt = Prompt { composition: composition.ok(), ..plain("x") };
        assert_eq!(prompt.rewritten("c", "x".repeat(400_000)), Err(RewriteError::TooLarge));
    }
}
