//! One owner inside a peer: a thread in Java and Python, a task in Rust.
//!
//! Peers read these lines, and answer the last form with `ID NUMBER`, `ID busy` or `ID error TEXT`:
//!
//! ```text
//! ID start TOPOLOGY URL LEASE_MS
//! ID stop
//! ID VERB KIND NAME COUNT
//! ```
//!
//! | Verb | Meaning | Number |
//! |---|---|---|
//! | `lock`, `try` | acquire; `COUNT` is of permits or of member locks | the token, if any |
//! | `unlock`, `downgrade` | act on the latest hold | |
//! | `create`, `count` | set or read a semaphore or latch | 1 if created; the count |
//! | `count_down`, `await` | use a latch | |
//! | `drop`, `held`, `lost` | Rust only: use the guard | 1 if held |
//! | `cancel` | Rust only: drop the future of the unanswered request, and answer for it | |

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::peer::Peer;
use crate::site::Site;
use crate::{LONGEST_RWLOCK_LEASE, PATIENCE};

pub(crate) struct Actor {
    peer: Peer,
    id: usize,
    replies: Receiver<String>,
    kind: &'static str,
    name: String,
    count: u32,
}

impl Actor {
    pub(crate) fn start(
        peer: Peer,
        site: &Site,
        lease: Duration,
        kind: &'static str,
        name: &str,
    ) -> Self {
        let is_rwlock = matches!(kind, "read" | "write");
        let lease = if is_rwlock { lease.min(LONGEST_RWLOCK_LEASE) } else { lease };
        let (id, replies) = peer.register();
        let start = format!("start {} {} {}", site.topology, site.url, lease.as_millis());
        peer.send(id, &start).expect("the peer has exited");
        let count = if kind == "multi" { 2 } else { 1 };
        Self { peer, id, replies, kind, name: name.to_owned(), count }
    }

    pub(crate) fn with_count(mut self, count: u32) -> Self {
        self.count = count;
        self
    }

    pub(crate) fn with_kind(mut self, kind: &'static str) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn send(&self, verb: &str) {
        let request = format!("{verb} {} {} {}", self.kind, self.name, self.count);
        self.peer.send(self.id, &request).expect("the peer has exited");
    }

    #[track_caller]
    pub(crate) fn reply(&self) -> String {
        self.replies.recv_timeout(PATIENCE).expect("no reply")
    }

    /// Waits for the reply, which must be a success.
    #[track_caller]
    pub(crate) fn finish(&self) -> i64 {
        let reply = self.reply();
        let Ok(number) = reply.parse() else { panic!("the peer answered: {reply}") };
        number
    }

    #[track_caller]
    pub(crate) fn ask(&self, verb: &str) -> String {
        self.send(verb);
        self.reply()
    }

    #[track_caller]
    pub(crate) fn run(&self, verb: &str) -> i64 {
        self.send(verb);
        self.finish()
    }

    #[track_caller]
    pub(crate) fn assert_waits(&self, time: Duration) {
        assert_eq!(self.replies.recv_timeout(time), Err(RecvTimeoutError::Timeout));
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        // A killed peer has nothing to stop.
        let _ = self.peer.send(self.id, "stop");
    }
}
