//! What workers leave with a run, and take from its record, besides calls and cells.

use lathe_domain::{id::RunId, run::Kind};
use lathe_store::EventKind;
use lathe_workflows::{
    task::{Recalled, Wanted},
    workflow::artifact::Deposit,
};

use crate::{
    engine::{Engine, transition::Transition},
    error::Result,
};

impl Engine {
    /// Keeps an artifact. It counts from any attempt, like the calls that it tells of.
    pub async fn deposit(&self, Deposit { run, artifact, warning }: Deposit) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.enter(run).await?;
        let root = tx.run(run).await?.root;
        let mut transition = Transition::begin(tx, root).await?;
        transition.tx.keep(run, &artifact).await?;
        if let Some(warning) = warning {
            let mut machine = transition.tx.machine(run).await?;
            if machine.warn([warning.clone()]) {
                transition.tx.set_machine(run, &machine).await?;
                transition.log(run, EventKind::Noted, &warning).await?;
            }
        }
        transition.commit(self).await
    }

    /// A comparison charges each method for the replies that it did not have to pay for.
    pub async fn note_cache_hits(
        &self,
        root: RunId,
        run: RunId,
        wanted: &[Wanted],
        recalled: &[Option<Recalled>],
    ) -> Result<()> {
        let cache_hit = |(wanted, it): (&Wanted, &Option<Recalled>)| {
            Some((wanted.fingerprint, it.as_ref()?.receipt))
        };
        let cache_hits: Vec<_> = wanted.iter().zip(recalled).filter_map(cache_hit).collect();
        if cache_hits.is_empty()
            || self.read_for(root).await?.run(root).await?.kind != Kind::Comparison
        {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        tx.enter(root).await?;
        tx.note_cache_hits(run, &cache_hits).await?;
        Ok(tx.commit().await?)
    }
}
