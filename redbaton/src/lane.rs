//! One bucket's state, shared between callers and its driver.

use std::convert::Infallible;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::Clock;
use crate::state::State;

pub(crate) struct Lane {
    state: Mutex<State>,
    pub(crate) clock: Clock,
    /// There is something to send.
    pub(crate) unsent: Notify,
    /// A timer is due sooner than the driver thinks, or the lane is finished.
    tick: Notify,
}

#[derive(PartialEq)]
enum Caller {
    Anyone,
    Driver,
    Waiter,
}

impl Lane {
    pub(crate) fn new(clock: Clock, shelter: Duration) -> Self {
        Self {
            state: Mutex::new(State::new(shelter)),
            clock,
            unsent: Notify::new(),
            tick: Notify::new(),
        }
    }

    /// Runs `change` on the state, then wakes whoever it concerns.
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.run(Caller::Anyone, change).0
    }

    /// Like `with`, for the driver. Waking a task from another thread costs a system call, so of
    /// many it wakes one, whose own use of the lane wakes the others.
    pub(crate) fn relay<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.run(Caller::Driver, change).0
    }

    /// Like `with`, for a task that goes on to wait. Also returns whether it is left to the task to
    /// notify `unsent`. If it lets its neighbours run first, they all share a batch.
    pub(crate) fn submit<T>(&self, change: impl FnOnce(&mut State) -> T) -> (T, bool) {
        self.run(Caller::Waiter, change)
    }

    fn run<T>(&self, caller: Caller, change: impl FnOnce(&mut State) -> T) -> (T, bool) {
        let mut state = self.state.lock();
        state.set_time(self.clock.now());
        let had_unsent = state.has_unsent();
        let result = change(&mut state);
        let (others, last) =
            if caller == Caller::Driver { state.take_first_waker() } else { state.take_wakers() };
        let (unsent, tick) = (!had_unsent && state.has_unsent(), state.needs_tick());
        let put_off = unsent && caller == Caller::Waiter && state.is_rushed();
        drop(state);

        others.into_iter().chain(last).for_each(Waker::wake);
        if unsent && !put_off {
            self.unsent.notify_one();
        }
        if tick {
            self.tick.notify_one();
        }
        (result, put_off)
    }

    /// Fires the state's timers while `talk` runs, until the state is finished.
    pub(crate) async fn keep_time_during(&self, talk: impl Future<Output = Infallible>) {
        let keep_time = async {
            let tick = |state: &mut State| {
                (!state.is_finished()).then(|| (state.tick(), state.has_unsent()))
            };
            while let Some((next, unsent)) = self.with(tick) {
                if unsent {
                    self.unsent.notify_one();
                }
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
