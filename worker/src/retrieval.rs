//! Finding each row's neighbours, and embedding the rows of a pool.

use std::sync::Arc;

use futures::future::join_all;
use lathe_domain::{
    model::{call::Request, embedding::Embedding},
    pool::{Index, Query},
    prompt::retrieval::{Neighbour, Pool, Retrieval},
    run::{Cause, Reason},
    scoring::cell::Expense,
};
use lathe_workflows::{
    job::Role,
    slice::{PendingRow, SliceWork},
};

use crate::attempt::{Attempt, StepError};

/// No server takes fewer in one request.
const TEXTS_A_CALL: usize = 32;

/// A row's neighbours, and what it took to find them.
#[derive(Clone)]
pub struct Found {
    pub neighbours: Vec<Neighbour>,
    pub expense: Expense,
}

/// For each row of the slice, in order. A row that could not be embedded has the error instead.
pub async fn find(
    target: &Attempt<'_>,
    work: &SliceWork,
) -> Result<Vec<Result<Found, String>>, StepError> {
    let Some(Retrieval { pool, k, .. }) = &work.version.prompt.retrieval else {
        return Ok(vec![
            Ok(Found { neighbours: Vec::new(), expense: Expense::NONE });
            work.rows.len()
        ]);
    };
    let index = index(target, pool).await?;
    let embedder = match &work.embedder {
        Some(model) => Some(target.beside(Role::Embedder.account(model), model).await?),
        None => None,
    };
    let find = async |row: &PendingRow| {
        let (mut embedding, mut expense) = (index.embedding_of(&row.fields), Expense::NONE);
        if let Some(embedder) = embedder.as_ref().filter(|_| embedding.is_none()) {
            let request = Request::to_embed([pool.comparing.text(&row.fields)]);
            let key = format!("row {}/embedding", row.number);
            let answered = match embedder.ask_or_reuse(key, &request, work.slice.reuse).await {
                Err(StepError::Failed(cause)) => {
                    return Ok(Err(format!("the embedder failed: {}", cause.message)));
                }
                answered => answered?,
            };
            // An embedder's tokens are far cheaper than the task model's, so only their cost is added.
            (embedding, expense.cost) = (
                answered.reply.embeddings().pop(),
                embedder.expense(answered.tokens).and_then(|it| it.cost),
            );
        }
        let query = Query { row: &row.fields, group: row.group, embedding: embedding.as_ref() };
        // Lookups take the processor for a millisecond each.
        tokio::task::yield_now().await;
        let found = index.nearest(&query, *k).map(|neighbours| Found { neighbours, expense });
        Ok(found.map_err(|error| error.to_string()))
    };
    // Every row is seen through, so that an error drops no call in flight.
    join_all(work.rows.iter().map(find)).await.into_iter().collect()
}

async fn index(attempt: &Attempt<'_>, pool: &Pool) -> Result<Arc<Index>, StepError> {
    let key = (attempt.model.settings.caller.project.clone(), pool.id);
    let lazy = attempt.shared.pools.entry(key);
    let load = async || {
        let mut entries = Vec::new();
        while entries.len() < pool.rows as usize {
            let page = attempt
                .shared
                .coordinator
                .pool_page(attempt.root, pool.id, entries.len() as u32)
                .await?;
            if page.is_empty() {
                return Err(
                    Cause::new(Reason::Internal, "the version's pool has been deleted").into()
                );
            }
            entries.extend(page);
        }
        let comparing = pool.comparing.clone();
        let build = move || Arc::new(Index::new(comparing, entries));
        let built = match pool.rows {
            // A thread would cost a small pool more than it saves.
            ..1_000 => Ok(build()),
            _ => tokio::task::spawn_blocking(build).await,
        };
        built.map_err(|error| StepError::Failed(Cause::new(Reason::Internal, error.to_string())))
    };
    lazy.get_or_try_init(load).await.cloned()
}

/// The `embed` step.
pub async fn embed_pool(
    attempt: &Attempt<'_>,
    texts: &[(u32, String)],
) -> Result<Vec<(u32, Embedding)>, StepError> {
    let embed = async |batch: &[(u32, String)]| {
        let request = Request::to_embed(batch.iter().map(|(_, text)| text.clone()));
        let reply = attempt.ask(format!("pool row {}", batch[0].0 + 1), &request).await?.reply;
        Ok(Vec::from_iter(batch.iter().map(|&(position, _)| position).zip(reply.embeddings())))
    };
    let batches = join_all(texts.chunks(TEXTS_A_CALL).map(embed)).await;
    Ok(batches.into_iter().collect::<Result<Vec<_>, StepError>>()?.concat())
}
