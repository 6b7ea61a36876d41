//! One bucket's state, shared between callers and its driver.

use std::convert::Infallible;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::Clock;
use crate::error::Result;
use crate::ops::{Answer, Id};
use crate::state::State;
use crate::telemetry;

pub(crate) struct Lane {
    state: Mutex<State>,
    pub(crate) clock: Clock,
    /// There is something to send.
    pub(crate) unsent: Notify,
    /// A timer is due sooner than the driver thinks, or the lane is finished.
    tick: Notify,
}

impl Lane {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { state: Mutex::default(), clock, unsent: Notify::new(), tick: Notify::new() }
    }

    /// Runs `change` on the state, then wakes whoever it concerns.
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.set_time(self.clock.now());
        let had_unsent = state.has_unsent();
        let result = change(&mut state);
        let (others, last) = state.take_wakers();
        let (unsent, tick) = (!had_unsent && state.has_unsent(), state.needs_tick());
        let events = state.due_events().and_then(|events| match self.clock {
            Clock::Boot(_) => {
                telemetry::enqueue(events);
                None
            }
            // A unit test has its own recorder on its own thread, and wants to see events at once.
            #[cfg(feature = "memory")]
            Clock::Tokio(_) => Some(std::mem::take(events)),
        });
        drop(state);

        if !others.is_empty() {
            others.into_iter().for_each(Waker::wake);
        }
        if let Some(last) = last {
            last.wake();
        }
        if unsent {
            self.unsent.notify_one();
        }
        if tick {
            self.tick.notify_one();
        }
        if let Some(mut events) = events {
            telemetry::report(&mut events);
        }
        result
    }

    /// Polls a call or a release, which needs no clock.
    pub(crate) fn take_answer(&self, id: Id, waker: &Waker) -> Poll<Result<Answer>> {
        let mut state = self.state.lock();
        let answer = state.take_answer(id, waker);
        if state.is_finished() {
            drop(state);
            self.tick.notify_one();
        }
        answer
    }

    /// Fires the state's timers while `talk` runs, until the state is finished.
    pub(crate) async fn keep_time_during(&self, talk: impl Future<Output = Infallible>) {
        let keep_time = async {
            while let Some(next) = self.with(|state| (!state.is_finished()).then(|| state.tick())) {
                match next {
                    Some(next) => drop(tokio::time::timeout(next, self.tick.notified()).await),
                    None => self.tick.notified().await,
                }
            }
        };
        tokio::select! {
            biased;
            () = keep_time => {}
            never = talk => match never {},
        }
    }
}
