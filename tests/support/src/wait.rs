//! Waiting on a condition, with a deadline that only a failing test reaches.

use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until there is an answer. `what` completes "waited in vain for …".
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let answer = tokio::time::timeout(PATIENCE, poll).await;
    answer.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}
