//! The least that an external optimiser can be: it scores the baseline, saves a state, and chooses
//! two worked examples.

use std::{env, error::Error};

use lathe_proto::{transport::Transport, v1};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let transport = Transport::remote(&env::var("LATHE_METHOD_ADDRESS")?, None)?;
    let mut lathe =
        transport.with_token(&env::var("LATHE_METHOD_TOKEN")?).ok_or("no token")?.method();

    let [package, version, runtime] = ["scripted", "1", "native"].map(String::from);
    let task = lathe.begin(v1::BeginRequest { package, version, runtime }).await?.into_inner();
    lathe.save_state(v1::SaveStateRequest { state: b"begun".into() }).await?;
    let rows = (0..task.selection_rows).map(|at| format!("selection/{at}")).collect();
    let request = v1::EvaluateRequest { request_id: "baseline".into(), rows, ..Default::default() };
    lathe.evaluate(request).await?;

    let examples = vec!["train/0".into(), "train/1".into()];
    let candidate = Some(v1::Proposal { examples, ..Default::default() });
    lathe.choose(v1::ChooseRequest { candidate, spent_elsewhere: false }).await?;
    Ok(())
}
