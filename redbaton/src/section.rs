//! What a guard stands for: one or more holds, shared by the guards that re-enter them.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Wake, Waker, ready};
use std::time::Duration;

use tokio::sync::Notify;

use crate::claim::Claim;
use crate::error::{Error, Loss, Result};
use crate::ops::Terms;
use crate::token::Token;

pub(crate) struct Hold {
    pub(crate) claim: Claim,
    pub(crate) terms: Arc<Terms>,
    pub(crate) token: Token,
}

impl Hold {
    pub(crate) fn validity(&self) -> Result<Duration, Loss> {
        self.claim.lane.with(|state| state.validity(self.claim.id))
    }
}

pub(crate) struct Section {
    pub(crate) client: u64,
    pub(crate) first: Hold,
    pub(crate) others: Vec<Hold>,
    alert: OnceLock<Arc<Alert>>,
}

/// Lets any number of tasks wait behind a claim's one waker.
#[derive(Default)]
struct Alert(Notify);

impl Wake for Alert {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl Section {
    pub(crate) fn new(client: u64, first: Hold) -> Self {
        Self { client, first, others: Vec::new(), alert: OnceLock::new() }
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(crate) fn validity(&self) -> Result<Duration, Loss> {
        self.holds().try_fold(Duration::MAX, |least, hold| Ok(least.min(hold.validity()?)))
    }

    pub(crate) fn limit(&self, max_hold: Duration) {
        for Hold { claim, .. } in self.holds() {
            claim.lane.with(|state| state.limit(claim.id, max_hold));
        }
    }

    pub(crate) async fn lost(&self) -> Loss {
        let alert = self.alert.get_or_init(|| {
            let alert = Arc::<Alert>::default();
            let waker = Waker::from(Arc::clone(&alert));
            for Hold { claim, .. } in self.holds() {
                claim.lane.with(|state| state.watch(claim.id, &waker));
            }
            alert
        });
        loop {
            let raised = alert.0.notified();
            match self.validity() {
                Ok(_) => raised.await,
                Err(loss) => return loss,
            }
        }
    }

    pub(crate) fn unlock(mut self) -> impl Future<Output = Result<()>> {
        let (mut held, mut confirmed) = (None, Ok(()));
        poll_fn(move |cx| {
            if held.is_none() {
                // Every name is released, whichever of them was lost.
                held = self.claims().map(|claim| claim.unlock(cx)).reduce(Result::and);
                if self.claims().any(|claim| !claim.absent) {
                    return Poll::Pending;
                }
            }
            for claim in self.claims() {
                if let Err(error) = ready!(claim.poll_answer(cx)) {
                    confirmed = Err(error);
                }
            }
            Poll::Ready(match held {
                Some(Err(loss)) => Err(Error::Lost(loss)),
                _ => confirmed.clone(),
            })
        })
    }

    fn claims(&mut self) -> impl Iterator<Item = &mut Claim> {
        std::iter::once(&mut self.first).chain(&mut self.others).map(|hold| &mut hold.claim)
    }
}
