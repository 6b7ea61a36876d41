//! A holder and a rival that may be talking to different servers, watched for overlap.

use std::thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redbaton::blocking::Block;
use redbaton::{Client, Guard, Result};
use rig::Cluster;

use crate::support::{LIMIT, login, order};

/// The grace of [`roomy`].
pub(crate) const GRACE: Duration = Duration::from_secs(6);

/// A lease long enough to stage a failure within it.
pub(crate) fn roomy(url: &str) -> String {
    format!("{url}?max_lease=5s&failover_overlap=1s")
}

/// The URL of a new user of every node, whom a relay can tell from other clients.
pub(crate) fn as_user(cluster: &Cluster, user: &str) -> String {
    for node in &cluster.nodes {
        order(node, &format!("ACL SETUSER {user} on >secret ~* &* +@all"));
    }
    login(&cluster.url(), user, "secret")
}

/// An attempt on a mutex, which begins when it is first watched.
pub(crate) struct Rival(BoxFuture<'static, Result<Guard>>);

impl Rival {
    pub(crate) fn of(client: &Client, name: &str) -> Self {
        Self(client.mutex(name).lock().timeout(LIMIT).into_future().boxed())
    }

    /// Runs `connect` as part of the attempt.
    pub(crate) fn after(
        connect: impl Future<Output = Result<Client>> + Send + 'static,
        name: &str,
    ) -> Self {
        let name = name.to_owned();
        Self(async move { Self::of(&connect.await?, &name).0.await }.boxed())
    }

    /// The rival gets the lock, but only after all that `guard` was promised.
    #[track_caller]
    pub(crate) fn follows(mut self, guard: &Guard) {
        assert!(self.watch(guard, LIMIT), "the rival never got the lock");
    }

    /// For `span` the holder may keep the lock or lose it, but not share it. The rival gets it at
    /// the latest after `repair` and a release.
    #[track_caller]
    pub(crate) fn never_joins(mut self, guard: Guard, span: Duration, repair: impl FnOnce()) {
        if !self.watch(&guard, span) {
            let token = guard.token();
            drop(guard);
            repair();
            assert!(self.0.block().unwrap().token() > token);
        }
    }

    /// Returns whether the lock was granted within `span`.
    #[track_caller]
    fn watch(&mut self, guard: &Guard, span: Duration) -> bool {
        let started = Instant::now();
        let mut promised = started;
        while started.elapsed() < span {
            promised = promised.max(Instant::now() + guard.valid_for());
            if let Some(next) = (&mut self.0).now_or_never() {
                let (next, left) = (next.unwrap(), guard.valid_for());
                assert!(!guard.is_held(), "two holders, the first for another {left:?}");
                let early = promised.saturating_duration_since(Instant::now());
                assert!(early.is_zero(), "granted {early:?} too early");
                assert!(next.token() > guard.token());
                return true;
            }
            thread::sleep(Duration::from_millis(5));
        }
        false
    }
}
