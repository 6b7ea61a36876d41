//! Asking for a lock, and telling the user what the wait is for.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use redbaton::{Acquire, Error, Guard};
use tokio::time::sleep;

use crate::args::Waiting;
use crate::exit::{self, Exit, Outcome};
use crate::signals::Signals;
use crate::source::Source;
use crate::stderr::{LONG_WAIT, say};
use crate::text::rounded;

/// Longer than the library waits for a replica that has gone missing.
const REPLICA_WAIT: Duration = Duration::from_secs(75);

pub(crate) struct Request<'a> {
    pub names: &'a [OsString],
    pub waiting: &'a Waiting,
    /// Never wait for a holder, whatever `waiting` says.
    pub is_periodic: bool,
    pub lease: Option<Duration>,
    pub label: &'a str,
}

impl Request<'_> {
    /// Waits for the lock. A signal or a failure leaves no place in the queue.
    pub(crate) async fn acquire<S: Source>(
        &self,
        source: &S,
        signals: &mut Signals,
    ) -> Outcome<Guard<S::Token>> {
        let wait = async { self.wait(source).await.map_err(|error| self.failure(error)) };
        let outcome = signals.interrupt(wait).await;
        if outcome.is_err() {
            // If the server does not hear this, the place lapses with its lease.
            let _ = source.close().await;
        }
        outcome
    }

    async fn wait<S: Source>(&self, source: &S) -> redbaton::Result<Guard<S::Token>> {
        let started = Instant::now();
        let try_now = || self.attempt(source).timeout(Duration::ZERO);
        // Trying first costs a free lock nothing, and tells us who holds a busy one.
        let mut attempt = try_now().await;
        if self.waiting.nonblock || self.waiting.wait == Some(Duration::ZERO) || self.is_periodic {
            let patience = if self.is_periodic { REPLICA_WAIT } else { LONG_WAIT };
            while let Err(Error::Recovering { remaining }) = attempt {
                self.mention_grace(remaining);
                attempt = try_now().timeout(remaining + patience).await;
            }
            return attempt;
        }
        let obstacle = match attempt {
            Err(obstacle @ (Error::Busy { .. } | Error::Recovering { .. })) => obstacle,
            settled => return settled,
        };
        let mut queued = self.attempt(source);
        if let Some(limit) = self.waiting.wait {
            queued = queued.timeout(limit.saturating_sub(started.elapsed()));
        }
        tokio::select! {
            result = queued.into_future() => result,
            never = self.narrate(source, obstacle) => match never {},
        }
    }

    fn attempt<S: Source>(&self, source: &S) -> Acquire<S::Token> {
        let each = self.names.iter().map(|name| source.lock(name.as_bytes()));
        let acquire = each.reduce(Acquire::and).expect("a name is required").label(self.label);
        match self.lease {
            Some(lease) => acquire.lease(lease),
            None => acquire,
        }
    }

    /// Names the holder once the wait is long, and mentions each grace once.
    async fn narrate(&self, source: &impl Source, obstacle: Error) -> Infallible {
        if let Error::Busy { .. } = obstacle {
            sleep(LONG_WAIT).await;
            say(format_args!("waiting for {}: {obstacle}", self.subject()));
        }
        let mut in_grace = false;
        loop {
            let grace = source.grace();
            if let Some(remaining) = grace.filter(|_| !in_grace) {
                self.mention_grace(remaining);
            }
            in_grace = grace.is_some();
            sleep(LONG_WAIT).await;
        }
    }

    fn mention_grace(&self, remaining: Duration) {
        say(format_args!(
            "waiting {} for {}: the namespace is new or the server has lost data, and a grace \
             lets forgotten holders finish (`redbaton init` spares a new namespace this)",
            rounded(remaining),
            self.subject(),
        ));
    }

    fn failure(&self, error: Error) -> Exit {
        match Exit::from(error) {
            Exit::Failed { status: exit::NOT_ACQUIRED, message } => Exit::failed(
                self.waiting.conflict_exit_code,
                format_args!("{} not acquired: {message}", self.subject()),
            ),
            other => other,
        }
    }

    fn subject(&self) -> String {
        self.names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
    }
}
