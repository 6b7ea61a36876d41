//! The owner's handle to a claim. Dropping it gives the claim up, which is all of cancel safety.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::error::{Loss, Result};
use crate::lane::Lane;
use crate::ops::{Answer, Id};
use crate::state::State;

pub(crate) struct Claim {
    pub(crate) lane: Arc<Lane>,
    pub(crate) id: Id,
    /// The state has already let go of it.
    pub(crate) spent: bool,
    duty: Duty,
}

/// What is left to do of a [`Lane::submit`].
#[derive(PartialEq)]
enum Duty {
    None,
    Yield,
    Notify,
}

impl Claim {
    pub(crate) fn start(
        lane: &Arc<Lane>,
        start: impl FnOnce(&mut State) -> Result<Id>,
    ) -> Result<Self> {
        let (id, put_off) = lane.submit(start);
        let duty = if put_off { Duty::Yield } else { Duty::None };
        Ok(Self { id: id?, lane: Arc::clone(lane), spent: false, duty })
    }

    /// Starts the release of a hold. Returns whether it was still held, and the claim if there is a
    /// confirmation to wait for.
    pub(crate) fn unlock(mut self) -> (Result<(), Loss>, Option<Self>) {
        let ((validity, sent), put_off) = self.lane.submit(|state| state.unlock(self.id));
        (self.spent, self.duty) = (!sent, if put_off { Duty::Yield } else { Duty::None });
        (validity, sent.then_some(self))
    }

    pub(crate) fn poll_grant(&mut self, cx: &Context<'_>) -> Poll<Result<u64>> {
        self.do_duty(cx);
        self.lane.with(|state| state.poll_grant(self.id, cx.waker()))
    }

    pub(crate) fn answer(mut self) -> impl Future<Output = Result<Answer>> {
        poll_fn(move |cx| {
            self.do_duty(cx);
            let (id, spent) = (self.id, &mut self.spent);
            self.lane.with(|state| {
                let answer = state.poll_answer(id, cx.waker());
                *spent = answer.is_ready();
                if *spent {
                    state.cancel(id);
                }
                answer
            })
        })
    }

    fn do_duty(&mut self, cx: &Context<'_>) {
        match std::mem::replace(&mut self.duty, Duty::None) {
            Duty::None => {}
            Duty::Yield => {
                self.duty = Duty::Notify;
                cx.waker().wake_by_ref();
            }
            Duty::Notify => self.lane.unsent.notify_one(),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.spent {
            self.lane.with(|state| state.cancel(self.id));
        }
        if self.duty != Duty::None {
            self.lane.unsent.notify_one();
        }
    }
}
