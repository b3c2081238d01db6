//! Minutes of overload and throttling, on a virtual clock.

#![allow(clippy::unwrap_used)]

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use lathe_domain::{
    id::{ImageId, RunId},
    model::call::{Message, Request, Tokens},
    run::Reason,
};
use lathe_llm::{
    Answer, BudgetGuard, CallError, Client, ImageSource, Keys, Permission, Response,
    fault::Fault,
    http::{HttpTransport, Server},
    limiter::LocalLimiter,
};
use lathe_proto::v1;
use lathe_workflows::job::Job;
use serde_json::json;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

const MINUTE: Duration = Duration::from_secs(60);
const CALLS: usize = 200;

/// A provider that answers with an error until a time, and all that its caller hears meanwhile.
struct Trouble {
    status: u16,
    until: Instant,
    refusals: AtomicUsize,
    charged: AtomicUsize,
    waits: AtomicUsize,
}

#[async_trait]
impl HttpTransport for Trouble {
    async fn send(&self, _: &Server, _: Option<String>, _: Duration) -> Result<Response, Fault> {
        sleep(Duration::from_millis(100)).await;
        let (status, body) = if Instant::now() < self.until {
            self.refusals.fetch_add(1, Relaxed);
            (self.status, json!({"error": {"message": "Not now."}}))
        } else {
            (200, json!({"choices": [{"message": {"content": "Yes."}}]}))
        };
        Ok(Response { status, headers: Default::default(), body: body.to_string().into() })
    }
}

#[async_trait]
impl BudgetGuard for Trouble {
    async fn reserve(&self, _: Tokens) -> bool {
        true
    }

    async fn lose(&self, may_be_charged: bool) {
        self.charged.fetch_add(may_be_charged.into(), Relaxed);
    }

    async fn wait(&self, _: String) {
        self.waits.fetch_add(1, Relaxed);
    }
}

#[async_trait]
impl ImageSource for Trouble {
    async fn image(&self, _: ImageId) -> Result<Vec<u8>, String> {
        Err("there are none".into())
    }
}

/// Makes the calls side by side with default settings, until all are answered or one is not.
async fn call_during(
    status: u16,
    lasting: Duration,
) -> (Arc<Trouble>, Result<Vec<Answer>, CallError>) {
    let [refusals, charged, waits] = Default::default();
    let trouble =
        Arc::new(Trouble { status, until: Instant::now() + lasting, refusals, charged, waits });
    let base_url = Some("http://127.0.0.1:1".into());
    let model = Some(v1::Model { name: Some("m".into()), base_url, ..Default::default() });
    let job = Job::try_from(v1::Job { name: "job".into(), model, ..Default::default() }).unwrap();
    let client =
        Client::new(Arc::new(LocalLimiter::new()), Keys::default()).through(trouble.clone());
    let endpoint = client.endpoint(&job.model, RunId(Uuid::nil())).unwrap();

    let permission = Permission::new(Default::default(), Instant::now() + 60 * MINUTE);
    let request = Request { messages: vec![Message::user("Now?")], ..Request::default() };
    let call =
        async |_| endpoint.call(&request, None, &permission, &*trouble, &*trouble).await.result;
    let answers = futures::future::try_join_all((0..CALLS).map(call)).await;
    (trouble, answers)
}

#[tokio::test(start_paused = true)]
async fn five_minutes_of_overload_or_throttling_are_outlasted_with_few_requests() {
    for status in [529, 429, 503] {
        let (trouble, answers) = call_during(status, 5 * MINUTE).await;
        assert_eq!(answers.unwrap().len(), CALLS);
        assert!(trouble.until.elapsed() < 2 * MINUTE, "{status}: {:?}", trouble.until.elapsed());
        assert!(trouble.refusals.load(Relaxed) < 100, "{status}: {:?}", trouble.refusals);
        assert!(trouble.waits.load(Relaxed) > 0);
        assert_eq!(trouble.charged.load(Relaxed) > 0, status == 503);
    }
}

#[tokio::test(start_paused = true)]
async fn after_ten_minutes_the_run_is_to_stop() {
    for (status, reason) in [(529, Reason::Outage), (429, Reason::Quota)] {
        let started = Instant::now();
        let error = call_during(status, 30 * MINUTE).await.1.err().unwrap();
        assert!(
            matches!(&error, CallError::Unanswered(cause) | CallError::Blocked(cause) if cause.reason == reason),
            "{error:?}"
        );
        assert!((10 * MINUTE..11 * MINUTE).contains(&started.elapsed()), "{:?}", started.elapsed());
    }
}
