//! The owner's handle to a claim. Dropping it gives the claim up, which is all of cancel safety.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::clock::Time;
use crate::error::{Loss, Result};
use crate::lane::Lane;
use crate::ops::{Answer, Id, Terms};
use crate::state::State;

pub(crate) struct Claim {
    pub(crate) lane: Arc<Lane>,
    pub(crate) id: Id,
    /// It has not started, or the state has let go of it. Either way there is nothing to cancel.
    pub(crate) absent: bool,
}

impl Claim {
    pub(crate) fn start(
        lane: &Arc<Lane>,
        start: impl FnOnce(&mut State) -> Result<Id>,
    ) -> Result<Self> {
        Ok(Self { id: lane.with(start)?, lane: Arc::clone(lane), absent: false })
    }

    /// A wait that starts when it is first polled.
    pub(crate) fn unstarted(lane: &Arc<Lane>) -> Self {
        Self { id: 0, lane: Arc::clone(lane), absent: true }
    }

    pub(crate) fn poll_grant(
        &mut self,
        terms: &Arc<Terms>,
        deadline: Time,
        cx: &Context<'_>,
    ) -> Poll<Result<u64>> {
        self.lane.with(|state| {
            if self.absent {
                (self.id, self.absent) = (state.acquire(Arc::clone(terms), deadline)?, false);
            }
            state.poll_grant(self.id, cx.waker())
        })
    }

    /// Starts the release of a hold, and returns whether it was still held.
    pub(crate) fn unlock(&mut self, cx: &Context<'_>) -> Result<(), Loss> {
        let (validity, sent) = self.lane.with(|state| state.unlock(self.id, cx.waker()));
        self.absent = !sent;
        validity
    }

    /// Polls a call or a release.
    pub(crate) fn poll_answer(&mut self, cx: &Context<'_>) -> Poll<Result<Answer>> {
        if self.absent {
            return Poll::Ready(Ok(Answer::default()));
        }
        let answer = self.lane.take_answer(self.id, cx.waker());
        self.absent = answer.is_ready();
        answer
    }

    pub(crate) fn answer(mut self) -> impl Future<Output = Result<Answer>> {
        poll_fn(move |cx| self.poll_answer(cx))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.absent {
            self.lane.with(|state| state.cancel(self.id));
        }
    }
}
