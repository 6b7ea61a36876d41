//! The owner's handle to a claim. Dropping it gives the claim up, which is all of cancel safety.

use std::future::poll_fn;
use std::sync::Arc;

use crate::error::Result;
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

    pub(crate) async fn answer(mut self) -> Result<Answer> {
        poll_fn(|cx| {
            self.lane.with(|state| {
                let answer = state.poll_answer(self.id, cx.waker());
                if answer.is_ready() {
                    state.cancel(self.id);
                    self.spent = true;
                }
                answer
            })
        })
        .await
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.spent {
            self.lane.with(|state| state.cancel(self.id));
        }
    }
}
