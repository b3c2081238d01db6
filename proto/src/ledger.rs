//! Budgets, usage and calls on the wire, where money is in dollars.

use lathe_domain::{
    id::RunId,
    invalid::Invalid,
    ledger::Budget,
    model::call::{Account, Call, Usage},
    money::{billionths, dollars},
};

use crate::{schema::checked, v1};

impl TryFrom<v1::Budget> for Budget {
    type Error = Invalid;

    fn try_from(budget: v1::Budget) -> Result<Self, Invalid> {
        let v1::Budget { max_cost, max_calls } =
            checked(&budget).map_err(|invalid| invalid.within("budget"))?;
        Ok(Self { max_cost: max_cost.map(billionths), max_calls })
    }
}

impl From<Budget> for v1::Budget {
    fn from(Budget { max_cost, max_calls }: Budget) -> Self {
        Self { max_cost: max_cost.map(dollars), max_calls }
    }
}

impl From<Usage> for v1::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            calls: usage.calls,
            reused: usage.reused,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost_usd(),
            estimated: usage.estimated_calls > 0,
            unanswered: usage.unanswered_calls,
        }
    }
}

impl From<(Account, Usage)> for v1::LedgerLine {
    fn from((Account { role, phase }, usage): (Account, Usage)) -> Self {
        Self { role, phase, usage: Some(usage.into()) }
    }
}

impl v1::Call {
    pub fn new(run: RunId, call: Call) -> Self {
        let (overran, unanswered) = (call.overran(), call.reply.is_none());
        let reply = call.reply.unwrap_or_default();
        Self {
            id: call.id.to_string(),
            receipt: call.receipt.to_string(),
            run: run.to_string(),
            key: call.key,
            role: call.account.role,
            phase: call.account.phase,
            model: call.model,
            reply: reply.text,
            reasoning: reply.reasoning,
            flaw: reply.flaw.map(|flaw| flaw.to_string()),
            input_tokens: call.tokens.input,
            output_tokens: call.tokens.output,
            reasoning_tokens: call.tokens.reasoning,
            cache_read_tokens: call.tokens.cache_read,
            cache_write_tokens: call.tokens.cache_write,
            estimated: call.tokens.estimated,
            cost_usd: call.cost.map(dollars),
            reserved_usd: call.reserved.filter(|_| call.cost.is_some()).map(dollars),
            latency_ms: call.latency_ms,
            reported_model: reply.model,
            overran,
            unanswered,
        }
    }
}
