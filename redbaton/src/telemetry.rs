//! Every metric, in one place. None has a label per name, so their number stays small.

use std::time::Duration;

use metrics::{counter, histogram};

use crate::error::{Error, Loss};

pub(crate) fn waited(time: Duration) {
    histogram!("redbaton_wait_seconds").record(time);
}

pub(crate) fn held(time: Duration) {
    histogram!("redbaton_hold_seconds").record(time);
}

pub(crate) fn failed(error: &Error) {
    let reason = match error {
        Error::Busy { .. } => "busy",
        Error::TimedOut => "timed_out",
        Error::Recovering { .. } => "recovering",
        Error::AlreadyRan { .. } => "already_ran",
        Error::Unreachable(_) => "unreachable",
        _ => "other",
    };
    counter!("redbaton_failures_total", "reason" => reason).increment(1);
}

pub(crate) fn lost(loss: Loss) {
    let reason = match loss {
        Loss::Expired => "expired",
        Loss::Gone => "gone",
        Loss::MaxHold => "max_hold",
        Loss::Broken => "broken",
        Loss::Closed => "closed",
    };
    counter!("redbaton_losses_total", "reason" => reason).increment(1);
}

pub(crate) fn renewed(tickets: usize) {
    if tickets > 0 {
        counter!("redbaton_renewals_total").increment(tickets as u64);
    }
}

pub(crate) fn reconnected() {
    counter!("redbaton_reconnects_total").increment(1);
}

pub(crate) fn grace_began() {
    counter!("redbaton_graces_total").increment(1);
}
