use std::time::Duration;

use crate::holder::Holder;
use crate::text::rounded;

/// A result whose error is redbaton's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. A failed attempt holds nothing and has left the queue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A try found the lock taken, or others waiting for it.
    #[error("the lock is busy{}", held_by(holder.as_deref()))]
    Busy {
        /// A current holder, if the server could name one.
        holder: Option<Box<Holder>>,
    },

    /// The wait limit passed.
    #[error("timed out waiting for the lock")]
    TimedOut,

    /// The server may have forgotten grants, and makes no new ones until those have expired.
    #[error(
        "no lock is granted for another {}: the namespace is new, or the server may have \
         forgotten its holders",
        rounded(*remaining)
    )]
    Recovering {
        /// What is left of the grace.
        remaining: Duration,
    },

    /// The job has already been started in this period.
    #[error("already ran in this period; the next begins in {}", rounded(*next_in))]
    AlreadyRan {
        /// The time until the next period.
        next_in: Duration,
    },

    /// The server is new or has lost data, so the job may have been started in this period. Only an
    /// attempt that asked to [`skip_if_unsure`](crate::Acquire::skip_if_unsure) fails with this.
    #[error(
        "may have run in this period, as the server is new or has lost data; the next begins in {}",
        rounded(*next_in)
    )]
    MayHaveRun {
        /// The time until the next period.
        next_in: Duration,
    },

    /// The server did not answer, or cannot serve just now.
    #[error("the server is unreachable: {0}")]
    Unreachable(String),

    /// A release was not confirmed in time. It is still retried, and the lease is not renewed.
    #[error("the release is unconfirmed; the lock passes on within its lease")]
    Unconfirmed,

    /// The server refused the credentials or a command.
    #[error("access denied: {0}")]
    Denied(String),

    /// The lock is no longer held.
    #[error("the lock is not held: {0}")]
    Lost(Loss),

    /// The client was closed.
    #[error("the client is closed")]
    Closed,

    /// An argument, a setting or the data on the server is not what it must be. Nothing changed.
    #[error("{0}")]
    Invalid(String),

    /// The client has reached [`MAX_PENDING`](crate::MAX_PENDING) guards and waits, or could not
    /// renew any more in time: 100,000 renewals a second, and at most 2,048 in a round trip.
    #[error("the client has too many guards and waits to renew any more; use longer leases")]
    Overloaded,

    /// The latch expired before its count reached zero.
    #[error("the latch expired before everyone arrived")]
    LatchExpired,

    /// The latch was never created, or has been deleted or forgotten.
    #[error("there is no such latch")]
    LatchMissing,
}

/// Why a lock is no longer held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Loss {
    /// No renewal was confirmed within the lease.
    #[error("its lease ran out before a renewal was confirmed")]
    Expired,

    /// The server has no such hold.
    #[error("the server has no such hold; it was released, expired or forgotten")]
    Gone,

    /// The [`max_hold`](crate::Acquire::max_hold) passed.
    #[error("its maximum hold time passed")]
    MaxHold,

    /// Someone broke the lock.
    #[error("someone broke it")]
    Broken,

    /// The client was closed.
    #[error("the client was closed")]
    Closed,
}

fn held_by(holder: Option<&Holder>) -> String {
    holder.map_or_else(String::new, |holder| format!(": held by {holder}"))
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;
