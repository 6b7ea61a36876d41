//! Tasks that keep a few mutexes held at all times, each for many leases.
//!
//! Many holes need a holder that lives through the whole fault, and a rival that is waiting. The
//! workload's holds are short, and its tasks stall on calls that wait for a missing replica.

use futures_util::future::join_all;
use redbaton::{Client, Guard};
use tokio::time::sleep;

use super::LEASE;
use crate::history::{Event, Journal, Share, nanos};

const PREFIX: &str = "squat-";
/// Enough for every shard to have one.
const NAMES: usize = 8;

/// Contends for every name, and returns soon after `is_over`.
pub(super) async fn squat(client: &Client, journal: &Journal, is_over: impl Fn() -> bool) {
    let contend = async |number| {
        let name = format!("{PREFIX}{number}");
        while !is_over() {
            let attempt = tokio::select! {
                attempt = client.mutex(&name).lock() => attempt,
                () = async { while !is_over() { sleep(LEASE / 4).await } } => break,
            };
            match attempt {
                Ok(guard) => hold(&guard, &name, journal, &is_over).await,
                Err(_) => sleep(LEASE / 4).await,
            }
        }
    };
    join_all((0..NAMES).map(contend)).await;
}

/// Whether a bucket's field is the lock of one of the names.
pub(super) fn is_lock(field: &[u8]) -> bool {
    field.strip_prefix(b"L").is_some_and(|name| name.starts_with(PREFIX.as_bytes()))
}

async fn hold(guard: &Guard, name: &str, journal: &Journal, is_over: impl Fn() -> bool) {
    let (hold, at, token) = (journal.next_id(), journal.now(), guard.token().get());
    let share = Share { name: name.to_owned(), weight: 1, capacity: 1 };
    journal.record(Event::Granted { hold, at, until: at + nanos(guard.valid_for()), token, share });
    for _ in 0..fastrand::u8(..64) {
        sleep(LEASE / 8).await;
        let (now, left) = (journal.now(), guard.valid_for());
        if left.is_zero() || is_over() {
            break;
        }
        journal.record(Event::Promised { hold, until: now + nanos(left) });
    }
    journal.record(Event::Released { hold, at: journal.now() });
}
