//! The usual `SET NX PX` lock, correctly used, as a control that the checker must catch.

use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use redis::{Connection, RedisResult};
use tokio::time::sleep;

use super::LEASE;
use crate::history::{Event, Journal, Share, nanos};

const NAME: &str = "plain";
const RELEASE: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

pub(super) async fn run(url: &str, journal: &Journal, mut rng: Rng, stop: &AtomicBool) {
    let client = redis::Client::open(url).expect("the URL is the rig's");
    while !stop.load(Ordering::Relaxed) {
        if let Ok(mut connection) = client.get_connection() {
            let _ = attempt(&mut connection, journal, &mut rng).await;
        }
        sleep(LEASE / 20).await;
    }
}

async fn attempt(connection: &mut Connection, journal: &Journal, rng: &mut Rng) -> RedisResult<()> {
    let (hold, until) = (journal.next_id(), journal.now() + nanos(LEASE.mul_f64(0.95)));
    let mut set = redis::cmd("SET");
    if set.arg((NAME, hold, "NX", "PX", LEASE.as_millis() as u64)).query(connection)? {
        let share = Share { name: NAME.to_owned(), weight: 1, capacity: 1 };
        journal.record(Event::Granted { hold, at: journal.now(), until, token: 0, share });
        sleep(LEASE.mul_f64(rng.f64())).await;
        journal.record(Event::Released { hold, at: journal.now() });
        redis::cmd("EVAL").arg((RELEASE, 1, NAME, hold)).exec(connection)?;
    }
    Ok(())
}
