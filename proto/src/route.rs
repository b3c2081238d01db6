//! Routes and their logs on the wire.

use std::collections::BTreeMap;

use lathe_domain::{
    access::Role,
    digest::to_json,
    invalid::Invalid,
    route::{
        Canary, Deployment, Lane, Settings,
        record::Record,
        tally::Tally,
        trial::{Finding, NEEDED, Trial},
    },
    text::{count, percent, points, short},
};

use crate::{timestamp, v1, word::Word};

impl v1::Lane {
    pub fn new(
        deployment: &Deployment,
        Tally { requests, faults, usage, latencies, classes }: Tally,
    ) -> Self {
        let [p50_ms, p95_ms, p99_ms] =
            [50, 95, 99].map(|it| latencies.percentile(it).map(|ms| ms as u32));
        let errors = faults.values().sum();
        Self {
            version: deployment.version.to_string(),
            model: deployment.model.name.clone(),
            errors_by_cause: faults
                .into_iter()
                .map(|(fault, times)| (fault.to_string(), times))
                .collect(),
            usage: Some(usage.into()),
            classes: classes
                .into_iter()
                .map(|(class, times)| (class, times as f64 / (requests - errors) as f64))
                .collect(),
            requests,
            errors,
            p50_ms,
            p95_ms,
            p99_ms,
        }
    }
}

impl v1::CanaryTrial {
    pub fn new(canary: &Canary, trial: &Trial) -> Self {
        Self {
            share: canary.share,
            shadow: canary.is_shadow,
            automatic: canary.is_automatic,
            labels: trial.labels,
            production_score: trial.score(Lane::Production),
            canary_score: trial.score(Lane::Canary),
            evidence_better: trial.evidence(Finding::Better),
            evidence_worse: trial.evidence(Finding::Worse),
            evidence_needed: NEEDED,
            finding: trial.finding.map(|it| it.to_string()),
        }
    }
}

impl v1::CanaryTrial {
    /// In a sentence or two.
    pub fn describe(&self) -> String {
        let scores = format!(
            "It scores {} against {} on {}",
            percent(self.canary_score),
            percent(self.production_score),
            count(self.labels, "label")
        );
        match &self.finding {
            _ if self.labels == 0 => "It has had no label yet.".into(),
            Some(finding) => format!("{scores}, and is proved {finding}."),
            None => format!(
                "{scores}, which could be luck: the evidence is {:.1} for it and {:.1} against, \
                 of the {:.0} needed.",
                self.evidence_better, self.evidence_worse, self.evidence_needed
            ),
        }
    }
}

impl v1::Route {
    /// Those that either lane has given, the commonest first.
    pub fn classes(&self) -> Vec<&str> {
        let mut shares = BTreeMap::<&str, f64>::new();
        for (class, share) in
            self.production.iter().chain(&self.canary).flat_map(|lane| &lane.classes)
        {
            *shares.entry(class).or_default() += share;
        }
        let mut classes = Vec::from_iter(shares.keys().copied());
        classes.sort_by(|a, b| shares[b].total_cmp(&shares[a]));
        classes
    }
}

impl From<&Settings> for v1::RouteSettings {
    fn from(settings: &Settings) -> Self {
        Self {
            deadline_seconds: Some(settings.deadline_seconds),
            daily_cap_usd: settings.daily_cap,
            keep_text_days: settings.keep_text_days.map(u32::cast_signed),
            deployers: settings.deployers.iter().map(Role::to_string).collect(),
        }
    }
}

impl v1::RouteSettings {
    pub fn over(self, old: Settings) -> Result<Settings, Invalid> {
        let deployers = self
            .deployers
            .iter()
            .map(|role| role.parse().ok().filter(|it| matches!(it, Role::Editor | Role::Admin)));
        let deployers = deployers
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| Invalid::new("deployers", "give admin, or editor and admin"))?;
        if self.deadline_seconds.is_some_and(|it| !(1..=600).contains(&it)) {
            return Err(Invalid::new("deadline_seconds", "give 1 to 600"));
        } else if self.daily_cap_usd.is_some_and(|it| it.is_nan() || it > 1e9) {
            return Err(Invalid::new("daily_cap_usd", "give an amount of up to a billion dollars"));
        }
        Ok(Settings {
            deadline_seconds: self.deadline_seconds.unwrap_or(old.deadline_seconds),
            daily_cap: self.daily_cap_usd.map_or(old.daily_cap, |cap| (cap >= 0.0).then_some(cap)),
            keep_text_days: self
                .keep_text_days
                .map_or(old.keep_text_days, |days| days.try_into().ok()),
            deployers: if deployers.is_empty() { old.deployers } else { deployers },
        })
    }
}

impl v1::LoggedRequest {
    pub fn new(record: &Record, labels: Vec<v1::Label>) -> Self {
        let answer = |place: usize| {
            let (answer, output) =
                (record.answers.get(place)?, record.output(place).cloned().unwrap_or_default());
            Some(v1::LoggedAnswer {
                lane: answer.lane.to_string(),
                version: answer.version.to_string(),
                reply: output.reply,
                decision: output.decision.or(answer.class.clone()),
                latency_ms: answer.latency_ms,
                input_tokens: answer.usage.input_tokens,
                output_tokens: answer.usage.output_tokens,
                cost_usd: answer.usage.cost_usd(),
                error: answer.fault.map(|it| it.to_string()),
                message: output.error,
            })
        };
        Self {
            id: record.id.to_string(),
            time: timestamp(record.time),
            user: record.text.as_ref().and_then(|text| text.user.clone()),
            variables: record.text.as_ref().map(|text| to_json(&text.variables).to_string()),
            answer: answer(0),
            canary: answer(1),
            labels,
        }
    }
}

impl v1::Precedent {
    /// In a sentence.
    pub fn describe(&self) -> String {
        let interval = self
            .low
            .zip(self.high)
            .map(|(low, high)| format!(" (interval {} to {})", points(low), points(high)));
        let gain = self
            .gain
            .map(|gain| format!(", {} points{}", points(gain), interval.unwrap_or_default()));
        let basis = match &self.run {
            Some(run) => format!("{} in the run {}", count(self.rows, "unseen row"), short(run)),
            None => format!("{} as a canary", count(self.rows, "label")),
        };
        let verdict = self.verdict().word().unwrap_or_default();
        format!(
            "Against the version in production it is {verdict}{}, on {basis}.",
            gain.unwrap_or_default()
        )
    }
}
