//! The start of an external optimiser: what it is told, and which state it may take up.

use lathe_domain::{digest::Digest, invalid::Invalid, run::State};
use lathe_proto::{error::ErrorReason, v1};
use lathe_workflows::{
    job::method::{DEFAULT_OUTPUT_CAP, Declaration, Resume},
    workflow::{
        Workflow,
        external::{Inheritance, MethodRequest},
    },
};
use uuid::Uuid;

use super::LockedSearch;
use crate::{engine::Engine, error::Result};

impl LockedSearch {
    pub(super) async fn begin(
        mut self,
        engine: &Engine,
        request: v1::BeginRequest,
    ) -> Result<v1::BeginResponse> {
        let optimizer = declaration(request)?;
        let identity = self.search.identity(&optimizer);
        let inherits = match self.search.optimizer {
            None => self.inherit(engine, identity).await?,
            Some(_) => None,
        };
        let (tx, search, design) = (&mut self.transition.tx, &self.search, &self.search.design);
        let job = tx.job(self.transition.root).await?;
        let state = tx.checkpoint(self.run, identity).await?;
        let background = design.description.iter().chain(&design.search.hint).cloned();
        let response = v1::BeginResponse {
            components: tx.version(search.baseline).await?.prompt.components_in(design.rewritable),
            measure: design.goals.headline().0.to_string(),
            background: background.collect::<Vec<_>>().join("\n\n"),
            train_rows: design.train.len(),
            selection_rows: design.selection.len(),
            seed: design.seed,
            quota: search.quota,
            quota_used: inherits.as_ref().map_or(search.used, |it| it.used).rows,
            model: job.optimizer.name.clone(),
            max_output_tokens: job.optimizer.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_CAP),
            dispatch_reference: Digest::of(&job.model.behaviour()).uuid().to_string(),
            resumed: state.is_some() && (inherits.is_some() || !search.forebears.is_empty()),
            state,
        };
        self.grant(engine, MethodRequest::Begin { optimizer, inherits }).await?;
        Ok(response)
    }

    /// Makes the newest state under the identity this search's own, if its method allows that.
    async fn inherit(&mut self, engine: &Engine, identity: Uuid) -> Result<Option<Inheritance>> {
        let (tx, resume) = (&mut self.transition.tx, self.search.launch.invocation.resume);
        tx.take_turn(&identity.to_string()).await?;
        let holder = match (resume, tx.holder_of(identity).await?) {
            (Resume::Never, _) | (Resume::IfCompatible, None) => return Ok(None),
            (Resume::Required, None) => {
                let message = "resume is \"required\", but no search has saved state with the \
                               same optimiser, models, judges, rows, baseline and limits";
                return Err(ErrorReason::NoState.status(message).into());
            }
            (_, Some(holder)) => tx.run(holder).await?,
        };
        if holder.state == State::Running && engine.locks.is_driven(holder.root)? {
            let message = format!("run {} is using this state; wait for it, or stop it", holder.id);
            return Err(ErrorReason::StateInUse.status(message).into());
        }
        let (Workflow::External(earlier), Some(state)) =
            (tx.machine(holder.id).await?.workflow, tx.checkpoint(holder.id, identity).await?)
        else {
            return Ok(None);
        };
        tx.save_checkpoint(self.run, identity, &state).await?;
        let forebears = earlier.forebears.into_iter().chain([holder.id]).collect();
        Ok(Some(Inheritance { forebears, used: earlier.used }))
    }
}

fn declaration(request: v1::BeginRequest) -> Result<Declaration> {
    let v1::BeginRequest { package, version, runtime } = request;
    for (field, text) in [("package", &package), ("version", &version), ("runtime", &runtime)] {
        if text.trim().is_empty() || text.chars().count() > 200 {
            return Err(Invalid::new(field, "give 1 to 200 characters").into());
        }
    }
    Ok(Declaration { package, version, runtime })
}
