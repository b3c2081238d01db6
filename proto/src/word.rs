//! Proto enums as the words that job files, JSON and the domain use: `STATE_RUNNING` is `running`.

use std::{fmt::Display, str::FromStr};

use lathe_domain::invalid::Invalid;

use crate::v1;

pub trait Word: Sized + Copy + Default + Into<i32> + TryFrom<i32> {
    /// `None` for the unspecified value.
    fn word(self) -> Option<String>;

    fn from_word(word: &str) -> Option<Self>;

    /// Every word that the enum has.
    #[cfg(test)]
    fn words() -> Vec<String> {
        (1..).map_while(|number| Self::try_from(number).ok()?.word()).collect()
    }

    /// The field value for a domain word.
    fn number(word: impl Display) -> i32 {
        Self::from_word(&word.to_string()).unwrap_or_default().into()
    }

    /// The domain value of a field, if it is set.
    fn read<T: FromStr>(field: &str, number: i32) -> Result<Option<T>, Invalid> {
        let unknown = || Invalid::new(field, format!("{number} is not one of this enum's values"));
        let word = Self::try_from(number).map_err(|_| unknown())?.word();
        word.map(|word| word.parse().map_err(|_| unknown())).transpose()
    }
}

macro_rules! words {
    ($($name:ident $prefix:literal = $domain:ty,)*) => {
        $(impl Word for v1::$name {
            fn word(self) -> Option<String> {
                let word = self.as_str_name().strip_prefix($prefix)?;
                (word != "UNSPECIFIED").then(|| word.to_lowercase())
            }

            fn from_word(word: &str) -> Option<Self> {
                let value = Self::from_str_name(&format!("{}{}", $prefix, word.to_uppercase()))?;
                value.word().map(|_| value)
            }
        })*

        #[test]
        fn every_enum_has_the_words_of_its_domain_twin() {
            use lathe_workflows::{fusion, job, workflow::optimization};
            use lathe_domain::*;
            $(
                let mut words: Vec<_> = <$domain>::ALL.iter().map(ToString::to_string).collect();
                // No job chooses this protocol: an embedder has no other.
                words.retain(|word| word != model::provider::Api::Embeddings.as_str());
                // A cell that is yet to come has no grade in the domain.
                let extra = (stringify!($name) == "Grade").then(|| "pending".into());
                assert_eq!(v1::$name::words(), Vec::from_iter(words.into_iter().chain(extra)));
            )*
        }
    };
}

words! {
    Analysis "ANALYSIS_" = job::AnalysisKind,
    Api "API_" = model::provider::Api,
    Capability "CAPABILITY_" = fusion::Capability,
    ExpectUsage "EXPECT_USAGE_" = model::program::ExpectUsage,
    FieldType "FIELD_TYPE_" = prompt::output::FieldType,
    GateKind "GATE_KIND_" = gate::GateKind,
    Grade "GRADE_" = scoring::cell::Grade,
    ImageInput "IMAGE_INPUT_" = dataset::image::ImageCapability,
    Judgment "JUDGMENT_" = scoring::judgment::Kind,
    Kind "KIND_" = run::Kind,
    Metric "METRIC_" = scoring::metrics::Metric,
    ThresholdOperator "THRESHOLD_OPERATOR_" = scoring::judgment::Operator,
    Outcome "OUTCOME_" = scoring::cell::Outcome,
    Overlap "OVERLAP_" = job::Overlap,
    Profile "PROFILE_" = fusion::Profile,
    Provider "PROVIDER_" = model::provider::Provider,
    GateVerdict "GATE_VERDICT_" = gate::GateVerdict,
    ReasoningEffort "REASONING_EFFORT_" = model::Effort,
    ResumePolicy "RESUME_POLICY_" = job::method::Resume,
    Role "ROLE_" = access::Role,
    Rewrite "REWRITE_" = prompt::components::Rewritable,
    Standing "STANDING_" = optimization::Standing,
    State "STATE_" = run::State,
    StepStatus "STEP_STATUS_" = optimization::StepStatus,
    Strategy "STRATEGY_" = job::Strategy,
    Fate "FATE_" = optimization::Fate,
    Objective "OBJECTIVE_" = job::Objective,
    Verdict "VERDICT_" = stats::contrast::Verdict,
}
