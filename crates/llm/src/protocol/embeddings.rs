//! OpenAI's `/embeddings`.

use lathe_domain::model::{call::Tokens, embedding::Embedding, reply::Reply};
use serde_json::{Value, json};

use super::{Draft, Protocol, items};

pub struct Embeddings;

impl Protocol for Embeddings {
    fn body(&self, draft: &Draft) -> Value {
        let texts = Vec::from_iter(draft.request.messages.iter().map(|message| &message.content));
        json!({"model": draft.model.name, "input": texts})
    }

    fn reply(&self, body: &Value) -> Option<Reply> {
        let mut data = Vec::from_iter(items(&body["data"]));
        data.sort_by_key(|item| item["index"].as_u64());
        let embedding = |item: &Value| {
            let values: Option<Vec<_>> =
                items(&item["embedding"]).iter().map(Value::as_f64).collect();
            Some(Embedding::new(&values.filter(|values| !values.is_empty())?))
        };
        let embeddings: Vec<_> = data.into_iter().map(embedding).collect::<Option<_>>()?;
        (!embeddings.is_empty()).then(|| Reply::of_embeddings(&embeddings))
    }

    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let input = usage["prompt_tokens"].as_u64().or(usage["total_tokens"].as_u64())?;
        Some(Tokens { input, ..Tokens::default() })
    }
}
