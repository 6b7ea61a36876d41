//! Every metric and background log line, in one place. No metric has a label per name.
//!
//! A log writer or a metrics recorder is the user's code, and may block or panic. So events go to a
//! thread of their own, where that holds up no renewal and no guard.

use std::panic::AssertUnwindSafe;
use std::sync::Once;
use std::time::Duration;
use std::{mem, panic, thread};

use metrics::{counter, histogram};
use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Loss};
use crate::event::Event;

/// Past this many, events are dropped and counted.
const MOST_QUEUED: usize = 1 << 16;
/// Keeps a busy client from waking the thread for every batch.
const PAUSE: Duration = Duration::from_millis(10);
/// Room for the events of one pause, which is kept so that a busy client allocates nothing.
const KEPT: usize = 1 << 11;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { events: Vec::new(), dropped: 0 });
static ARRIVED: Condvar = Condvar::new();

struct Queue {
    events: Vec<Event>,
    dropped: usize,
}

/// Hands events to the reporting thread, and never waits for it.
pub(crate) fn enqueue(events: &mut Vec<Event>) {
    static START: Once = Once::new();
    // Without a thread the queue fills and nothing is reported, which harms no lock.
    START.call_once(|| drop(thread::Builder::new().name("redbaton-report".into()).spawn(drain)));
    let mut queue = QUEUE.lock();
    if queue.events.len() < MOST_QUEUED {
        queue.events.append(events);
    } else {
        queue.dropped += events.drain(..).count();
    }
    drop(queue);
    events.shrink_to(KEPT);
    ARRIVED.notify_one();
}

fn drain() {
    let mut events = Vec::new();
    loop {
        let mut queue = QUEUE.lock();
        ARRIVED.wait_while(&mut queue, |queue| queue.events.is_empty());
        mem::swap(&mut queue.events, &mut events);
        let dropped = mem::take(&mut queue.dropped);
        drop(queue);
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            report(&mut events);
            if dropped > 0 {
                counter!("redbaton_dropped_events_total").increment(dropped as u64);
            }
        }));
        events.shrink_to(KEPT);
        thread::sleep(PAUSE);
    }
}

/// Calls the log writer and the metrics recorder on this thread.
pub(crate) fn report(events: &mut Vec<Event>) {
    let (mut waits, mut holds) = (None, None);
    for event in events.drain(..) {
        match event {
            Event::Waited(time) => {
                waits.get_or_insert_with(|| histogram!("redbaton_wait_seconds")).record(time);
            }
            Event::Held(time) => {
                holds.get_or_insert_with(|| histogram!("redbaton_hold_seconds")).record(time);
            }
            Event::Renewed(tickets) => {
                counter!("redbaton_renewals_total").increment(tickets as u64);
            }
            Event::Lost(name, loss) => {
                counter!("redbaton_losses_total", "reason" => loss_reason(loss)).increment(1);
                tracing::warn!(?name, %loss, "lock lost");
            }
            Event::Reconnected => counter!("redbaton_reconnects_total").increment(1),
            Event::GraceMet => counter!("redbaton_graces_total").increment(1),
            Event::GraceBegun { bucket, grace } => {
                tracing::info!(bucket, ?grace, "new or forgetful server; grace begins");
            }
            Event::LinkLost { bucket, error } => tracing::debug!(bucket, %error, "link lost"),
            Event::Polling => {
                tracing::warn!("the server refuses subscriptions, so waiters will poll");
            }
            Event::AwaitingReplicas(name) => tracing::warn!(
                ?name,
                "waiting for the start of a grace to pass, or for the replicas to confirm; one \
                 that is gone is given up after a minute"
            ),
        }
    }
}

/// Called by the attempt that failed, which holds nothing.
pub(crate) fn failed(error: &Error) {
    let reason = match error {
        Error::Busy { .. } => "busy",
        Error::TimedOut => "timed_out",
        Error::Recovering { .. } => "recovering",
        Error::AlreadyRan { .. } | Error::MayHaveRun { .. } => "already_ran",
        Error::Unreachable(_) => "unreachable",
        _ => "other",
    };
    counter!("redbaton_failures_total", "reason" => reason).increment(1);
}

fn loss_reason(loss: Loss) -> &'static str {
    match loss {
        Loss::Expired => "expired",
        Loss::Gone => "gone",
        Loss::MaxHold => "max_hold",
        Loss::Broken => "broken",
        Loss::Closed => "closed",
    }
}
