//! The form that makes a job. Its common keys have fields of their own, and the rest are TOML.
//!
//! Nothing is kept between requests but the rows, so any coordinator can answer the next one, and
//! a page is always drawn from what its visitor last typed.

use lathe_client::draft::Draft;
use lathe_domain::{digest::Digest, run::Kind};
use serde_json::{Value, json};

use super::visit::Fields;

const DATASETS: [&str; 3] = ["dataset", "selection", "test"];
const TEXTS: [&str; 3] = ["name", "prompt.system", "prompt.text"];
/// Of `[model]` and `[optimizer]`. A registered model has all but the first from its admin.
const MODEL: [&str; 7] =
    ["registered", "provider", "name", "base_url", "api_key_env", "input_price", "output_price"];
const BUDGET: [&str; 2] = ["budget.max_cost", "budget.max_calls"];

pub struct Form(pub Fields);

fn keys() -> impl Iterator<Item = String> {
    let models = ["model", "optimizer"].map(|table| MODEL.map(|key| format!("{table}.{key}")));
    TEXTS.into_iter().chain(BUDGET).map(String::from).chain(models.concat())
}

impl Form {
    pub fn new(kind: Kind) -> Self {
        let mut fields = Fields::default();
        fields.set("kind", kind.as_str());
        fields.set("row", "1");
        Self(fields)
    }

    /// Shows a draft, whose prompt reads these columns.
    pub fn fill(&mut self, mut draft: Draft, inputs: &[String]) {
        let fields = &mut self.0;
        for (name, id) in DATASETS.into_iter().zip(&draft.datasets) {
            fields.set(name, id.as_deref().unwrap_or_default());
        }
        let expected = draft.get("dataset.expected").and_then(|it| it.as_str());
        fields.set("expected", expected.unwrap_or_default());
        fields.set_all("inputs", inputs);
        for key in keys() {
            let value = draft.take(&key).map(|it| it.as_str().map_or(it.to_string(), String::from));
            let is_text = TEXTS.contains(&&*key);
            fields
                .set(&key, value.as_deref().map_or("", |it| if is_text { it } else { it.trim() }));
        }
        fields.set("rest", draft.keys.to_string().trim());
        let columns = self.columns();
        self.0.set("columns", &columns);
    }

    /// Notes that the prompt is a guess, which another may replace until somebody edits it.
    pub fn mark_prompt(&mut self) {
        let prompt = self.prompt();
        self.0.set("guessed", &prompt);
    }

    pub fn has_own_prompt(&self) -> bool {
        self.0.get("guessed") != self.prompt()
    }

    fn prompt(&self) -> String {
        Digest::of(&["prompt.system", "prompt.text"].map(|key| self.0.get(key))).uuid().to_string()
    }

    /// Whether other columns have been picked than the prompt was written for.
    pub fn has_new_columns(&self) -> bool {
        self.0.get("columns") != self.columns()
    }

    fn columns(&self) -> String {
        let mut inputs = self.0.all("inputs");
        inputs.sort();
        Digest::of(&(self.0.get("expected"), inputs)).uuid().to_string()
    }

    pub fn kind(&self) -> Kind {
        self.0.get("kind").parse().unwrap_or(Kind::Optimization)
    }

    pub fn draft(&self) -> lathe_client::Result<Draft> {
        let datasets = DATASETS.map(|name| Some(self.0.get(name)).filter(|id| !id.is_empty()));
        let mut draft = Draft::parse(datasets, &self.0.get("rest"))?;
        for key in keys() {
            let (typed, (table, name)) =
                (self.0.get(&key), key.split_once('.').unwrap_or_default());
            let is_admins =
                name != MODEL[0] && !self.0.get(&format!("{table}.{}", MODEL[0])).is_empty();
            let is_number = name.ends_with("_price") || table == "budget";
            match typed.trim() {
                "" => {}
                _ if is_admins => {}
                _ if table == "prompt" => draft.set(&key, &typed)?,
                text if is_number && let Ok(whole) = text.parse::<i64>() => {
                    draft.set(&key, whole)?
                }
                text if is_number && let Ok(amount) = text.parse::<f64>() => {
                    draft.set(&key, amount)?
                }
                text => draft.set(&key, text)?,
            }
        }
        Ok(draft)
    }

    /// For the template, which finds every field there.
    pub fn values(&self) -> Value {
        let others = ["kind", "row", "file", "expected", "columns", "guessed", "rest"];
        let names = others.into_iter().chain(DATASETS).map(String::from).chain(keys());
        let mut values = Value::from_iter(names.map(|name| (name.clone(), self.0.get(&name))));
        values["inputs"] = json!(self.0.all("inputs"));
        values
    }
}
