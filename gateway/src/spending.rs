//! What a route with a daily cap has spent today.
//!
//! A request only reads this process's own figure. That takes in each call as it ends, the fleet's
//! count in Redis ten times a second, and the log's sum as a floor, which a restart cannot lose.

use std::time::{SystemTime, UNIX_EPOCH};

use lathe_domain::{Timestamp, access::Project, digest::Digest, route::record::DAY_MS};
use lathe_llm::limiter::RedisLimiter;
use parking_lot::{Mutex, MutexGuard};
use uuid::Uuid;

pub struct Spending {
    route: Uuid,
    today: Mutex<Day>,
}

#[derive(Default)]
struct Day {
    number: i64,
    spent: u64,
    /// The part of that which Redis has not been told of.
    unshared: u64,
}

pub fn now() -> Timestamp {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Timestamp
}

impl Spending {
    pub fn new(project: &Project, route: &str) -> Self {
        Self { route: Digest::of(&(project, route)).uuid(), today: Mutex::default() }
    }

    pub fn spent(&self) -> u64 {
        self.today().spent
    }

    pub fn add(&self, cost: u64) {
        let mut today = self.today();
        (today.spent, today.unshared) = (today.spent + cost, today.unshared + cost);
    }

    /// Takes in that at least so much was spent on a day.
    pub fn learn(&self, (day, spent): (i64, u64)) {
        let mut today = self.today();
        if today.number == day {
            today.spent = today.spent.max(spent);
        }
    }

    /// While Redis is away, the log's sum is all that the gateways know of each other.
    pub async fn share(&self, redis: &RedisLimiter) {
        let Day { number, spent, unshared } = *self.today();
        if let Ok(total) =
            redis.add(Digest::of(&(self.route, number)).uuid(), spent - unshared, unshared).await
            && let mut today = self.today()
            && today.number == number
        {
            today.unshared -= unshared;
            today.spent = today.spent.max(total + today.unshared);
        }
    }

    fn today(&self) -> MutexGuard<'_, Day> {
        let (mut today, number) = (self.today.lock(), now() / DAY_MS);
        if today.number != number {
            *today = Day { number, ..Day::default() };
        }
        today
    }
}
