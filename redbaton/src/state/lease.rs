//! The arithmetic of a lease.

use std::time::Duration;

use crate::clock::Time;

/// How long a holder may trust a renewal sent at `sent`. The server starts counting later, and a
/// twentieth is left over for the two clocks' error.
pub(super) fn valid_until(sent: Time, lease: Duration) -> Time {
    sent + (lease - lease / 20)
}

pub(super) fn renew_at(sent: Time, lease: Duration) -> Time {
    sent + lease / 3
}

/// Whether enough of a lease is left to make a guard of it without renewing first.
pub(super) fn is_fresh(valid_until: Time, now: Time, lease: Duration) -> bool {
    valid_until - now >= lease / 2
}
