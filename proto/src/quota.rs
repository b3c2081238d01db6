//! Quotas on the wire, where money is in dollars.

use std::num::NonZeroU32;

use lathe_domain::{
    access::quota::{MAX_CONCURRENCY, Quota},
    invalid::{Invalid, in_range},
    money::{billionths, dollars},
};

use crate::v1;

impl TryFrom<v1::Quota> for Quota {
    type Error = Invalid;

    fn try_from(quota: v1::Quota) -> Result<Self, Invalid> {
        let positive = |field, value: Option<u32>, most| {
            value.map(|value| in_range(field, value, 1..=most)).transpose()
        };
        let cost =
            quota.max_monthly_cost.map(|it| in_range("quota.max_monthly_cost", it, 0.0..=1e9));
        Ok(Self {
            rpm: positive("quota.rpm", quota.rpm, u32::MAX)?.and_then(NonZeroU32::new),
            tpm: positive("quota.tpm", quota.tpm, u32::MAX)?.and_then(NonZeroU32::new),
            concurrency: positive("quota.concurrency", quota.concurrency, MAX_CONCURRENCY)?,
            max_active_runs: quota.max_active_runs,
            max_monthly_cost: cost.transpose()?.map(billionths),
        })
    }
}

impl From<Quota> for v1::Quota {
    fn from(Quota { rpm, tpm, concurrency, max_active_runs, max_monthly_cost }: Quota) -> Self {
        let (rpm, tpm) = (rpm.map(Into::into), tpm.map(Into::into));
        Self {
            rpm,
            tpm,
            concurrency,
            max_active_runs,
            max_monthly_cost: max_monthly_cost.map(dollars),
        }
    }
}
