use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use crate::acquiring::{Acquiring, Take, Work};
use crate::attempt::Attempt;
use crate::clock::{Time, millis_within};
use crate::config::MIN_LEASE;
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::format::Format;
use crate::guard::Guard;
use crate::handle::Handle;
use crate::name::check_length;
use crate::ops::{EXCLUSIVE, Kind, Mode, Terms};
use crate::reentry::Holdings;
use crate::token::Token;

/// An attempt to acquire. Set its options, then `.await` it for a [`Guard`].
///
/// # Errors
///
/// A wait sits out outages and graces, and fails only when its [`timeout`](Self::timeout) passes,
/// the client is closed, the server refuses it, or round trips keep taking half of the lease.
/// A try fails with [`Error::Busy`], with
/// [`Error::Recovering`] in a grace, or with [`Error::Unreachable`] after three silent seconds.
///
/// # Cancel safety
///
/// Dropping the future at any point leaves the queue, or releases what had just been granted.
#[must_use = "nothing is acquired until this is awaited"]
pub struct Acquire<T = Token> {
    engine: Arc<Engine>,
    first: Terms,
    others: Vec<Terms>,
    timeout: Option<Duration>,
    max_hold: Option<Duration>,
    owner: Option<Arc<Holdings>>,
    skips_if_unsure: bool,
    /// Bad input is reported when the attempt is awaited.
    refusal: Option<Box<Error>>,
    token: PhantomData<fn() -> T>,
}

impl<T> Acquire<T> {
    pub(crate) fn new(handle: &Handle, kind: Kind, mode: Mode, weight: u32, limit: u32) -> Self {
        Self {
            engine: Arc::clone(&handle.engine),
            first: handle.terms(kind, mode, weight, limit),
            others: Vec::new(),
            timeout: None,
            max_hold: None,
            owner: handle.owner.clone(),
            skips_if_unsure: false,
            refusal: None,
            token: PhantomData,
        }
    }

    pub(crate) fn exclusive(handle: &Handle) -> Self {
        Self::new(handle, Kind::Lock, Mode::Turn, EXCLUSIVE, EXCLUSIVE)
    }

    pub(crate) fn shared(handle: &Handle) -> Self {
        Self::new(handle, Kind::Lock, Mode::Alone, 1, EXCLUSIVE)
    }

    pub(crate) fn permits(handle: &Handle, permits: u32, limit: u32) -> Self {
        Self::new(handle, Kind::Semaphore, Mode::Alone, permits, limit).provided(match permits {
            0 => Err(invalid!("at least one permit must be asked for")),
            _ if permits > limit => {
                Err(invalid!("{permits} permits were asked for, but the limit is {limit}"))
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn all(
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
        lock: impl Fn(&[u8]) -> Self,
    ) -> Self {
        let all = names.into_iter().map(|name| lock(name.as_ref())).reduce(Self::and);
        all.unwrap_or_else(|| lock(b"").provided(Err(invalid!("no names were given"))))
    }

    pub(crate) fn mode(self, mode: Mode) -> Self {
        self.each(|terms| terms.mode = mode)
    }

    pub(crate) fn provided(mut self, check: Result<()>) -> Self {
        self.refusal = self.refusal.or_else(|| check.err().map(Box::new));
        self
    }

    fn each(mut self, change: impl FnMut(&mut Terms)) -> Self {
        std::iter::once(&mut self.first).chain(&mut self.others).for_each(change);
        self
    }

    /// Joins two attempts of one client into one that gets both or neither, without deadlock.
    ///
    /// Each keeps its lease and label, and the shorter timeout and `max_hold` apply.
    pub fn and(mut self, other: Self) -> Self {
        let shorter = |a: Option<Duration>, b| a.into_iter().chain(b).min();
        self.timeout = shorter(self.timeout, other.timeout);
        self.max_hold = shorter(self.max_hold, other.max_hold);
        self.others.extend(std::iter::once(other.first).chain(other.others));
        let agreement = match (&self.owner, &other.owner) {
            _ if !Arc::ptr_eq(&self.engine, &other.engine) => {
                Err(invalid!("the attempts are of two clients"))
            }
            (Some(one), Some(another)) if !Arc::ptr_eq(one, another) => {
                Err(invalid!("the attempts are of two owners"))
            }
            _ => Ok(()),
        };
        self.owner = self.owner.or(other.owner);
        self.provided(other.refusal.map_or(Ok(()), |refusal| Err(*refusal))).provided(agreement)
    }

    /// Gives up after `timeout`, with [`Error::TimedOut`]; or with [`Error::Unreachable`] or
    /// [`Error::Recovering`] if that is what it was waiting for.
    ///
    /// Zero makes a wait a try. A try still fails at once when the lock is busy, but uses the time
    /// to wait out a grace.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sets how long the lock outlives a holder that dies or is cut off: from 100 ms to the
    /// namespace's `max_lease`. The default is 10 s, or `max_lease` if that is shorter.
    ///
    /// It does not limit the hold, since leases are renewed. [`max_hold`](Self::max_hold) does.
    pub fn lease(self, lease: Duration) -> Self {
        let what = match self.first.format {
            Format::Native => "a lease (which max_lease in the URL bounds)",
            _ => "a lease in this format",
        };
        let limit = |terms: &Terms| self.engine.max_lease(&terms.format);
        let longest = self.others.iter().map(limit).fold(limit(&self.first), Duration::min);
        match millis_within(what, lease, MIN_LEASE, longest) {
            Ok(millis) => self.each(|terms| terms.lease = Duration::from_millis(millis)),
            Err(error) => self.provided(Err(error)),
        }
    }

    /// Ends the hold after `limit`, even if the guard is still alive. The holder is told, and 50 ms
    /// later the lock passes on.
    pub fn max_hold(mut self, limit: Duration) -> Self {
        self.max_hold = Some(limit);
        self.provided(if limit.is_zero() { Err(invalid!("max_hold is zero")) } else { Ok(()) })
    }

    /// Waits with a ticket of its own, in exact order of arrival, instead of sharing a
    /// [turn](crate#turns) with this client's other tasks.
    pub fn strict_fifo(self) -> Self {
        self.each(Terms::leave_turns)
    }

    /// Makes [`once_per`](crate::Mutex::once_per) fail with [`Error::MayHaveRun`] where its guard would
    /// say that the job [may have run](Guard::may_have_run).
    ///
    /// It is for jobs that had better be skipped than repeated. They are then skipped for the rest of
    /// a period in which the server was restarted or flushed, whether they had run or not.
    pub fn skip_if_unsure(mut self) -> Self {
        self.skips_if_unsure = true;
        self
    }

    /// Says what the lock is wanted for, to those who find it [busy](Error::Busy).
    pub fn label(self, label: impl AsRef<str>) -> Self {
        let label = Arc::<str>::from(label.as_ref());
        self.provided(check_length("label", label.as_bytes()))
            .each(|terms| terms.label = Some(Arc::clone(&label)))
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
    pub async fn run<F: IntoFuture>(self, work: impl FnOnce(T) -> F) -> Result<F::Output>
    where
        T: From<Token>,
    {
        let guard = self.await?;
        let output = tokio::select! {
            // The loss comes first, so that work is not resumed after a pause that outlasted it.
            biased;
            loss = guard.lost() => return Err(Error::Lost(loss)),
            output = work(guard.section.first.fence().into()) => output,
        };
        match guard.unlock().await {
            Ok(()) | Err(Error::Unconfirmed) => Ok(output),
            Err(error) => Err(error),
        }
    }
}

impl<T> IntoFuture for Acquire<T> {
    type Output = Result<Guard<T>>;
    type IntoFuture = Acquiring<T>;

    fn into_future(mut self) -> Acquiring<T> {
        if self.timeout.take_if(|timeout| timeout.is_zero()).is_some() {
            self = self.each(|terms| {
                terms.mode = if terms.mode.is_try() { terms.mode } else { Mode::Try }
            });
        }
        let Self {
            engine, first, others, timeout, max_hold, owner, skips_if_unsure, refusal, ..
        } = self;
        let deadline = timeout.map_or(Time::NEVER, |timeout| engine.now() + timeout);
        let work = match refusal {
            Some(refusal) => Work::Other(Box::pin(std::future::ready(Err(*refusal)))),
            None if others.is_empty()
                && owner.is_none()
                && !matches!(first.mode, Mode::Periodic(_)) =>
            {
                Work::One(Take::new(engine, first.into(), deadline))
            }
            None => {
                let attempt = Attempt { engine, owner, deadline, skips_if_unsure };
                Work::Other(Box::pin(attempt.run(std::iter::once(first).chain(others).collect())))
            }
        };
        Acquiring::new(work, max_hold)
    }
}

impl<T> fmt::Debug for Acquire<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquire").field("name", &self.first.name).finish_non_exhaustive()
    }
}
