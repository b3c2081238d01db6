//! A job's gate, with its defaults and ranges.

use lathe_domain::{
    gate::{Gate, GateKind},
    invalid::{Invalid, in_range},
};

use crate::{
    schema::{checked, typed},
    v1,
    word::Word,
};

pub fn gate(spec: v1::Gate) -> Result<Gate, Invalid> {
    let spec = checked(&spec)?;
    let kind = v1::GateKind::read("kind", spec.kind)?.unwrap_or(GateKind::HeldOut);
    let usual = match (kind, spec.max_rows) {
        (GateKind::HeldOut | GateKind::Objectives, None) => Gate::default(),
        (GateKind::Sequential, Some(max_rows)) => Gate::sequential(max_rows),
        (GateKind::HeldOut | GateKind::Objectives, Some(_)) => {
            return Err(Invalid::new(
                "max_rows",
                "this has no effect without kind = \"sequential\"",
            ));
        }
        (GateKind::Sequential, None) => {
            return Err(Invalid::new(
                "kind",
                "this gate needs gate.max_rows, the most it may read",
            ));
        }
        (GateKind::CriticalDimension | GateKind::Placebo | GateKind::Regression, _) => {
            let message = "this gate only stands beside another; use \"held_out\", \"sequential\" \
                           or \"objectives\", with gate.placebo = true or a judge's critical \
                           dimension";
            return Err(Invalid::new("kind", message));
        }
    };
    let min_rows = spec.min_rows.unwrap_or(usual.min_rows);
    usual.max_rows.map(|most| in_range("max_rows", most, min_rows..=u32::MAX)).transpose()?;
    typed(
        &v1::Gate { min_rows: Some(min_rows), ..spec },
        serde_json::json!({"weighs_cost_and_latency": kind == GateKind::Objectives}),
    )
}
