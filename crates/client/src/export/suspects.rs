//! The rows whose label looks wrong, as CSV.

use std::collections::BTreeSet;

use lathe_proto::v1;

use super::{EmitError, cells::csv_line};
use crate::{Client, call};

const OURS: [&str; 5] = ["row", "split", "expected", "suggested", "agreement"];

pub async fn suspects<E: EmitError>(
    client: &Client,
    run: String,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let suspects = call!(client, list_suspects, v1::ListSuspectsRequest { run }).await?.suspects;
    let inputs = BTreeSet::from_iter(suspects.iter().flat_map(|it| it.inputs.keys()).cloned());
    let name = |input: &String| {
        if OURS.contains(&input.as_str()) { format!("input.{input}") } else { input.clone() }
    };
    emit(&csv_line(OURS.map(String::from).into_iter().chain(inputs.iter().map(name)).collect())?)?;
    for v1::Suspect { row, split, inputs: mut own, expected, suggested, agreement } in suspects {
        let ours = [row.to_string(), split, expected, suggested, format!("{agreement:.3}")];
        let own = inputs.iter().map(|name| own.remove(name).unwrap_or_default());
        emit(&csv_line(ours.into_iter().chain(own).collect())?)?;
    }
    Ok(())
}
