//! Asking for a lock, and telling the user what the wait is for.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use redbaton::{Acquire, Client, Error, Guard};
use tokio::time::sleep;

use crate::args::{Semaphore, Waiting};
use crate::exit::{self, Exit, Outcome};
use crate::server;
use crate::signals::Signals;
use crate::stderr::{LONG_WAIT, rounded, say};

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Exclusive,
    Shared,
    Permits { limit: u32, count: u32 },
    OncePer(Duration),
}

impl From<&Semaphore> for Mode {
    fn from(&Semaphore { limit, permits }: &Semaphore) -> Self {
        limit.map_or(Self::Exclusive, |limit| Self::Permits { limit, count: permits })
    }
}

pub(crate) struct Request<'a> {
    /// One name, unless the mode is exclusive.
    pub names: &'a [OsString],
    pub mode: Mode,
    pub waiting: &'a Waiting,
    pub lease: Option<Duration>,
    pub label: &'a str,
}

impl Request<'_> {
    /// Connects and waits for the lock. A signal or a failure leaves no place in the queue.
    pub(crate) async fn acquire(
        &self,
        url: Option<&str>,
        signals: &mut Signals,
    ) -> Outcome<(Client, Guard)> {
        let client = signals.interrupt(server::connect(url)).await?;
        let wait = async { self.wait(&client).await.map_err(|error| self.failure(error)) };
        match signals.interrupt(wait).await {
            Ok(guard) => Ok((client, guard)),
            Err(exit) => {
                // If the server does not hear this, the place lapses with its lease.
                let _ = client.close().await;
                Err(exit)
            }
        }
    }

    async fn wait(&self, client: &Client) -> redbaton::Result<Guard> {
        let started = Instant::now();
        let is_try = self.waiting.nonblock
            || self.waiting.wait == Some(Duration::ZERO)
            || matches!(self.mode, Mode::OncePer(_));
        // Trying first costs a free lock nothing, and tells us who holds a busy one.
        let mut attempt = self.attempt(client, true).await;
        if is_try {
            while let Err(Error::Recovering { remaining }) = attempt {
                self.mention_grace(remaining);
                let retry = self.attempt(client, true).timeout(remaining + LONG_WAIT);
                attempt = retry.await;
            }
            return attempt;
        }
        let obstacle = match attempt {
            Err(obstacle @ (Error::Busy { .. } | Error::Recovering { .. })) => obstacle,
            settled => return settled,
        };
        let mut queued = self.attempt(client, false);
        if let Some(limit) = self.waiting.wait {
            queued = queued.timeout(limit.saturating_sub(started.elapsed()));
        }
        tokio::select! {
            result = queued.into_future() => result,
            never = self.narrate(client, obstacle) => match never {},
        }
    }

    fn attempt(&self, client: &Client, is_try: bool) -> Acquire {
        let name = self.names[0].as_bytes();
        let names = self.names.iter().map(|name| name.as_bytes());
        let acquire = match (self.mode, is_try) {
            (Mode::Exclusive, true) if names.len() > 1 => client.try_lock_all(names),
            (Mode::Exclusive, false) if names.len() > 1 => client.lock_all(names),
            (Mode::Exclusive, true) => client.mutex(name).try_lock(),
            (Mode::Exclusive, false) => client.mutex(name).lock(),
            (Mode::Shared, true) => client.rwlock(name).try_read(),
            (Mode::Shared, false) => client.rwlock(name).read(),
            (Mode::Permits { limit, count }, true) => {
                client.semaphore(name, limit).try_acquire(count)
            }
            (Mode::Permits { limit, count }, false) => client.semaphore(name, limit).acquire(count),
            (Mode::OncePer(period), _) => client.mutex(name).once_per(period),
        };
        let acquire = acquire.label(self.label);
        match self.lease {
            Some(lease) => acquire.lease(lease),
            None => acquire,
        }
    }

    /// Names the holder once the wait is long, and mentions each grace once.
    async fn narrate(&self, client: &Client, obstacle: Error) -> Infallible {
        if let Error::Busy { .. } = obstacle {
            sleep(LONG_WAIT).await;
            say(format_args!("waiting for {}: {obstacle}", self.subject()));
        }
        let mut in_grace = false;
        loop {
            let grace = client.grace();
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
