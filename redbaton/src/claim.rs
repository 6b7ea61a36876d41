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
}

impl Claim {
    pub(crate) fn start(
        lane: &Arc<Lane>,
        start: impl FnOnce(&mut State) -> Result<Id>,
    ) -> Result<Self> {
        Ok(Self { id: lane.with(start)?, lane: Arc::clone(lane), spent: false })
    }

    /// Starts the release of a hold. Returns whether it was still held, and the claim if there is a
    /// confirmation to wait for.
    pub(crate) fn unlock(mut self) -> (Result<(), Loss>, Option<Self>) {
        let (validity, sent) = self.lane.with(|state| state.unlock(self.id));
        self.spent = !sent;
        (validity, sent.then_some(self))
    }

    pub(crate) fn poll_grant(&mut self, cx: &Context<'_>) -> Poll<Result<u64>> {
        self.lane.with(|state| state.poll_grant(self.id, cx.waker()))
    }

    pub(crate) fn answer(mut self) -> impl Future<Output = Result<Answer>> {
        poll_fn(move |cx| {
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
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.spent {
            self.lane.with(|state| state.cancel(self.id));
        }
    }
}
