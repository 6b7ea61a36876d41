use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::clock::{Time, millis_within};
use crate::config::MIN_LEASE;
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::guard::Guard;
use crate::name::{Name, check_length};
use crate::ops::{EXCLUSIVE, Kind, Mode, Terms};
use crate::reentry::Holdings;
use crate::section::{Hold, Section};
use crate::token::Token;

/// An attempt to acquire. Set its options, then `.await` it for a [`Guard`].
///
/// # Errors
///
/// A wait sits out outages and graces, and fails only when its [`timeout`](Self::timeout) passes,
/// the client is closed, or the server refuses it. A try fails with [`Error::Busy`], with
/// [`Error::Recovering`] in a grace, or with [`Error::Unreachable`] after three silent seconds.
///
/// # Cancel safety
///
/// Dropping the future at any point leaves the queue, or releases what had just been granted.
#[must_use = "nothing is acquired until this is awaited"]
pub struct Acquire {
    engine: Arc<Engine>,
    terms: Terms,
    /// Taken after `terms.name`, in this order.
    further_names: Vec<Name>,
    timeout: Option<Duration>,
    max_hold: Option<Duration>,
    owner: Option<Arc<Holdings>>,
    /// Bad input is reported when the attempt is awaited.
    refusal: Option<Box<Error>>,
}

impl Acquire {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        name: &Name,
        kind: Kind,
        weight: u32,
        limit: u32,
    ) -> Self {
        // Tasks take turns only where they would exclude each other anyway.
        let mode = if kind == Kind::Lock && weight == EXCLUSIVE { Mode::Turn } else { Mode::Alone };
        let lease = engine.default_lease();
        Self {
            engine: Arc::clone(engine),
            terms: Terms { name: name.clone(), kind, mode, limit, weight, lease, label: None },
            further_names: Vec::new(),
            timeout: None,
            max_hold: None,
            owner: None,
            refusal: None,
        }
    }

    /// Takes names in byte order, which is why two such attempts cannot deadlock.
    pub(crate) fn all(engine: &Arc<Engine>, mut names: Vec<Name>) -> Self {
        names.sort_unstable();
        names.dedup();
        let any = if names.is_empty() { Err(invalid!("no names were given")) } else { Ok(()) };
        let first = if any.is_ok() { names.remove(0) } else { Name::new("") };
        let attempt = Self::new(engine, &first, Kind::Lock, EXCLUSIVE, EXCLUSIVE);
        Self { further_names: names, ..attempt }.provided(any)
    }

    pub(crate) fn mode(mut self, mode: Mode) -> Self {
        self.terms.mode = mode;
        self
    }

    pub(crate) fn owner(self, owner: Option<Arc<Holdings>>) -> Self {
        Self { owner, ..self }
    }

    pub(crate) fn provided(mut self, check: Result<()>) -> Self {
        self.refusal = self.refusal.or_else(|| check.err().map(Box::new));
        self
    }

    /// Gives up after `timeout`, with [`Error::TimedOut`]; or with [`Error::Unreachable`] or
    /// [`Error::Recovering`] if that is what it was waiting for.
    ///
    /// Zero makes a wait a try. A try still fails at once when the lock is busy, but uses the time
    /// to wait out a grace.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout).filter(|timeout| !timeout.is_zero());
        if timeout.is_zero() && !self.terms.mode.is_try() {
            self.terms.mode = Mode::Try;
        }
        self
    }

    /// Sets how long the lock outlives a holder that dies or is cut off: from 100 ms to the
    /// namespace's `max_lease`. The default is 10 s, or `max_lease` if that is shorter.
    ///
    /// It does not limit the hold, since leases are renewed. [`max_hold`](Self::max_hold) does.
    pub fn lease(mut self, lease: Duration) -> Self {
        let what = "a lease (which max_lease in the URL bounds)";
        let checked = millis_within(what, lease, MIN_LEASE, self.engine.max_lease)
            .map(|millis| self.terms.lease = Duration::from_millis(millis));
        self.provided(checked)
    }

    /// Ends the hold after `limit`, even if the guard is still alive. The holder is told, and 50 ms
    /// later the lock passes on.
    pub fn max_hold(mut self, limit: Duration) -> Self {
        self.max_hold = Some(limit);
        self.provided(if limit.is_zero() { Err(invalid!("max_hold is zero")) } else { Ok(()) })
    }

    /// Waits with a ticket of its own, in exact order of arrival, instead of sharing a
    /// [turn](crate#turns) with this client's other tasks.
    pub fn strict_fifo(mut self) -> Self {
        if self.terms.mode == Mode::Turn {
            self.terms.mode = Mode::Alone;
        }
        self
    }

    /// Says what the lock is wanted for, to those who find it [busy](Error::Busy).
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        let label = label.as_ref();
        self.terms.label = Some(label.into());
        self.provided(check_length("label", label.as_bytes()))
    }

    /// Acquires, runs `work` with the token, and releases. If the lock is lost, `work` is dropped.
    ///
    /// # Errors
    ///
    /// Those of acquiring, and [`Error::Lost`] unless the lock was held until `work` ended.
    ///
    /// # Cancel safety
    ///
    /// Cancelling drops `work` and then releases.
    pub async fn run<F: IntoFuture>(self, work: impl FnOnce(Token) -> F) -> Result<F::Output> {
        let guard = self.await?;
        let output = tokio::select! {
            // The loss comes first, so that work is not resumed after a pause that outlasted it.
            biased;
            loss = guard.lost() => return Err(Error::Lost(loss)),
            output = work(guard.token()) => output,
        };
        match guard.unlock().await {
            Ok(()) | Err(Error::Unconfirmed) => Ok(output),
            Err(error) => Err(error),
        }
    }

    async fn acquire(self) -> Result<Guard> {
        let Self { engine, terms, further_names, timeout, max_hold, owner, refusal } = self;
        if let Some(refusal) = refusal {
            return Err(*refusal);
        }
        std::iter::once(&terms.name).chain(&further_names).try_for_each(Name::check)?;
        let (terms, deadline) = (Arc::new(terms), engine.deadline(timeout));

        let held = owner.as_ref().map(|owner| owner.reenter(&terms)).transpose()?.flatten();
        let section = match held {
            Some(section) => section,
            None => Arc::new(take_all(&engine, &terms, &further_names, deadline).await?),
        };
        if let Some(owner) = owner {
            owner.remember(&section);
        }
        if let Some(limit) = max_hold {
            section.limit(limit);
        }
        Ok(Guard(section))
    }
}

async fn take_all(
    engine: &Engine,
    terms: &Arc<Terms>,
    further_names: &[Name],
    deadline: Time,
) -> Result<Section> {
    loop {
        let first = take(engine, Arc::clone(terms), deadline).await?;
        let mut section = Section::new(engine.id, first);
        for name in further_names {
            let terms = Arc::new(Terms { name: name.clone(), ..Terms::clone(terms) });
            section.others.push(take(engine, terms, deadline).await?);
        }
        // One name may have been lost during the wait for another.
        if further_names.is_empty() || section.validity().is_ok() {
            return Ok(section);
        }
    }
}

async fn take(engine: &Engine, terms: Arc<Terms>, deadline: Time) -> Result<Hold> {
    let claim = engine.enqueue(&terms, deadline)?;
    let granted = poll_fn(|cx| claim.lane.with(|state| state.poll_grant(claim.id, cx.waker())));
    Ok(Hold { token: Token(granted.await?), claim, terms })
}

impl IntoFuture for Acquire {
    type Output = Result<Guard>;
    type IntoFuture = BoxFuture<'static, Result<Guard>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.acquire())
    }
}

impl fmt::Debug for Acquire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquire").field("terms", &self.terms).finish_non_exhaustive()
    }
}
