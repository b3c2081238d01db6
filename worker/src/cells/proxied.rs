//! An agent's own calls to the job's model.

use std::{net::SocketAddr, sync::Arc};

use axum::http::StatusCode;
use futures::future;
use lathe_domain::{
    model::{
        Model,
        call::{Call, Request},
    },
    run::{Cause, Reason},
    scoring::cell::Expense,
};
use lathe_workflows::{job::Role, task::Wanted};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::service::Routes;
use uuid::Uuid;

use super::cell_run::{CellError, CellRun};
use crate::{
    attempt::{Answered, Attempt, Payment, StepError},
    proxy::{Proxy, Refusal},
};

/// A slice's proxy. Each call of the agent gets a token of its own, which tells whose a chat is.
pub struct Proxied<'a> {
    attempt: Attempt<'a>,
    proxy: Arc<Proxy>,
    address: SocketAddr,
    _listening: DropGuard,
}

/// What one call of the agent had of the model.
#[derive(Default)]
struct Chats {
    receipts: Vec<Uuid>,
    expenses: Vec<Option<Expense>>,
    /// Set if one was refused because the run must stop, as at the end of its budget.
    interruption: Option<StepError>,
}

impl Chats {
    fn note(
        &mut self,
        attempt: &Attempt,
        asked: Result<Answered, StepError>,
    ) -> Result<Answered, Refusal> {
        match asked {
            Ok(answered) => {
                self.receipts.extend(answered.receipt);
                self.expenses.push(attempt.expense(answered.tokens));
                Ok(answered)
            }
            Err(StepError::Failed(cause)) => Err(Refusal(StatusCode::BAD_GATEWAY, cause.message)),
            Err(error) => {
                self.interruption = Some(error);
                Err(Refusal::stopped())
            }
        }
    }
}

impl<'a> Proxied<'a> {
    pub async fn open(target: &Attempt<'a>, model: &Model) -> Result<Self, StepError> {
        let attempt = target.beside(Role::AgentModel.account(model), model).await?;
        let (proxy, ended) = (Proxy::new(model, true), CancellationToken::new());
        let address = proxy.listen(Routes::default(), ended.clone()).await.map_err(|error| {
            Cause::new(
                Reason::Configuration,
                format!("cannot listen on loopback for the agent: {error}"),
            )
        })?;
        Ok(Self { attempt, proxy, address, _listening: ended.drop_guard() })
    }
}

impl CellRun<'_> {
    /// Calls the agent, and answers its chats meanwhile.
    pub(super) async fn dispatch_with(
        &mut self,
        proxied: &Proxied<'_>,
        wanted: Wanted,
        request: Request,
    ) -> Result<(), CellError> {
        let Proxied { attempt, proxy, address, .. } = proxied;
        let (mut caller, ended, chats) =
            (proxy.admit(), CancellationToken::new(), Mutex::new(Chats::default()));
        let (key, repetition, reuse) =
            (self.key(), self.cell.repetition, self.context.work.slice.reuse);
        let access = json!({
            "name": attempt.model.name,
            "base_url": format!("http://{address}/v1"),
            "api_key": caller.token,
        });
        let request = Request { proxy: Some(access.into()), ..request };

        let shared = &chats;
        let serve = caller.serve(&key, &ended, |key, request| {
            Box::pin(async move {
                let asked =
                    attempt.ask_or_reuse(key, &Request { repetition, ..request }, reuse).await;
                shared.lock().note(attempt, asked)
            })
        });
        let call = async {
            let _end_on_drop = ended.drop_guard_ref();
            self.pay(self.context.target, key.clone(), wanted, &request).await
        };
        let (paid, ()) = future::join(call, serve).await;

        let Chats { receipts, expenses, interruption } = chats.into_inner();
        if let Some(error) = interruption {
            // Whatever the agent made of the refusal says nothing of the prompt.
            if let Some((payer, Payment { result: Ok(call), .. })) = &self.unbooked {
                let call = Call { is_replayable: false, ..call.clone() };
                payer.commit(vec![payer.call_record(Some(call), None)]).await?;
            }
            return Err(error.into());
        }
        let (reply, latency_ms) = paid?;
        self.read(reply, latency_ms);
        self.cell.receipts.extend(receipts);
        expenses.into_iter().for_each(|expense| self.add_expense(expense));
        Ok(())
    }
}
