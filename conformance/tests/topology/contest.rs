//! A holder and a queued rival, watched for overlap while a test does its worst.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redbaton::blocking::Block;
use redbaton::{Client, Error, Guard, Result};

use crate::support::{LEASE, LIMIT, get};

pub(crate) struct Contest {
    held: Arc<Mutex<Option<Guard>>>,
    rival: JoinHandle<()>,
}

impl Contest {
    pub(crate) fn begin(holder: &Client, rival: &Client, name: &str) -> Self {
        let guard = get(holder.mutex(name).lock());
        let token = guard.token();
        let held = Arc::new(Mutex::new(Some(guard)));
        let (watched, mut wait) = (Arc::clone(&held), queue(rival, name));
        let rival = thread::spawn(move || {
            let mut promised = Instant::now();
            loop {
                let held = watched.lock().unwrap();
                if let Some(guard) = &*held {
                    promised = promised.max(Instant::now() + guard.valid_for());
                }
                if let Some(next) = (&mut wait).now_or_never() {
                    let next = next.unwrap();
                    let early = promised.saturating_duration_since(Instant::now());
                    assert!(held.is_none() || early.is_zero(), "granted {early:?} too early");
                    assert!(held.as_ref().is_none_or(|guard| !guard.is_held()));
                    return assert!(next.token() > token);
                }
                drop(held);
                thread::sleep(Duration::from_millis(5));
            }
        });
        Self { held, rival }
    }

    /// The rival gets the lock, but only after all that the holder was promised.
    pub(crate) fn ends_in_loss(self) {
        self.rival.join().unwrap();
    }

    /// The holder outlasts its lease, so it is being renewed, and then hands over.
    pub(crate) fn ends_in_handover(self) {
        thread::sleep(LEASE);
        self.hand_over();
    }

    /// The holder still holds, and the rival follows it.
    pub(crate) fn hand_over(self) {
        let guard = self.held.lock().unwrap().take().unwrap();
        assert!(guard.is_held(), "the lock was lost: {}", guard.lost().block());
        drop(guard);
        self.rival.join().unwrap();
    }
}

/// Starts to wait for a mutex that is taken, and returns once the server knows.
pub(crate) fn queue(client: &Client, name: &str) -> BoxFuture<'static, Result<Guard>> {
    let mutex = client.mutex(name);
    let mut wait = mutex.lock().strict_fifo().timeout(LIMIT).into_future().boxed();
    assert!((&mut wait).now_or_never().is_none());
    // A client's requests for one name arrive in order.
    let behind = mutex.try_lock().timeout(LIMIT).block();
    assert!(matches!(behind, Err(Error::Busy { .. })), "{behind:?}");
    wait
}
