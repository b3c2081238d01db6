//! Families of series that all exist from the start, so that a first event shows as an increase.

use std::fmt::Debug;

use prometheus_client::{
    encoding::EncodeMetric,
    metrics::{TypedMetric, family::Family},
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;

/// A label, and the values that it has from the start.
pub type Label<'a> = (&'static str, &'a [&'a str]);

#[derive(Clone)]
pub struct Series<M, const N: usize> {
    labels: [&'static str; N],
    family: Family<Labels, M>,
}

impl<M, const N: usize> Series<M, N>
where
    M: EncodeMetric + TypedMetric + Clone + Debug + Send + Sync + 'static,
{
    pub fn new(
        registry: &mut Registry,
        name: &str,
        help: &str,
        labels: [Label; N],
        blank: fn() -> M,
    ) -> Self {
        let family = Family::new_with_constructor(blank);
        registry.register(name, help, family.clone());
        let series = Self { labels: labels.map(|(label, _)| label), family };
        series.open(labels.map(|(_, values)| values));
        series
    }

    /// Exports every combination of these values.
    pub fn open(&self, values: [&[&str]; N]) {
        for mut index in 0..values.iter().map(|values| values.len()).product() {
            self.of(values.map(|values| {
                let value = values[index % values.len()];
                index /= values.len();
                value
            }));
        }
    }

    pub fn of(&self, values: [&str; N]) -> M {
        let labels = self.labels.into_iter().zip(values.map(String::from)).collect();
        self.family.get_or_create_owned(&labels)
    }
}
