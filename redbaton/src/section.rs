//! What a guard stands for: one or more holds, each shared by the guards that re-enter it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Wake, Waker, ready};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;

use crate::claim::Claim;
use crate::error::{Error, Loss, Result};
use crate::ops::{EXCLUSIVE, FullId, Terms};
use crate::token::Token;
use crate::wire::full_id;

/// The grant of one name.
pub(crate) struct Hold {
    pub(crate) client: u64,
    pub(crate) claim: Claim,
    pub(crate) terms: Arc<Terms>,
    /// The token that the server gave.
    pub(crate) token: Token,
    /// The highest token that the holder may use. A multi-lock raises it to that of its other names.
    fence: AtomicU64,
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

impl Hold {
    pub(crate) fn new(client: u64, claim: Claim, terms: Arc<Terms>, token: Token) -> Self {
        Self { client, claim, terms, token, fence: token.0.into(), alert: OnceLock::new() }
    }

    pub(crate) fn fence(&self) -> Token {
        Token(self.fence.load(Ordering::Relaxed))
    }

    pub(crate) fn raise_fence(&self, token: Token) {
        self.fence.fetch_max(token.0, Ordering::Relaxed);
    }

    pub(crate) fn validity(&self) -> Result<Duration, Loss> {
        self.claim.lane.with(|state| state.validity(self.claim.id))
    }

    /// Lets no other task of the client have this hold's ticket, and returns its id on the server.
    pub(crate) fn keep_ticket(&self) -> Result<FullId> {
        let ticket = self.claim.lane.with(|state| state.end_turn(self.claim.id, EXCLUSIVE));
        Ok(full_id(self.client, ticket.map_err(Error::Lost)?))
    }

    async fn lost(&self) -> Loss {
        let alert = self.alert.get_or_init(|| {
            let alert = Arc::<Alert>::default();
            let waker = Waker::from(Arc::clone(&alert));
            self.claim.lane.with(|state| state.watch(self.claim.id, &waker));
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
}

/// Holds in byte order of their names.
#[derive(Clone)]
pub(crate) struct Section {
    pub(crate) first: Arc<Hold>,
    pub(crate) others: Box<[Arc<Hold>]>,
    pub(crate) may_have_run: bool,
}

impl Section {
    pub(crate) fn new(first: Arc<Hold>) -> Self {
        Self { first, others: Box::default(), may_have_run: false }
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Arc<Hold>> {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(crate) fn validity(&self) -> Result<Duration, Loss> {
        self.holds().try_fold(Duration::MAX, |least, hold| Ok(least.min(hold.validity()?)))
    }

    pub(crate) fn limit(&self, max_hold: Duration) {
        for hold in self.holds() {
            hold.claim.lane.with(|state| state.limit(hold.claim.id, max_hold));
        }
    }

    pub(crate) async fn lost(&self) -> Loss {
        if self.others.is_empty() {
            return self.first.lost().await;
        }
        let mut losses: FuturesUnordered<_> = self.holds().map(|hold| hold.lost()).collect();
        losses.next().await.expect("a section has a hold")
    }

    /// Releases the holds that no other guard shares.
    pub(crate) fn unlock(self) -> impl Future<Output = Result<()>> {
        let mut held = Ok(());
        let mut take_claim = |hold| match Arc::try_unwrap(hold) {
            Ok(Hold { claim, .. }) => Some(claim),
            Err(shared) => {
                held = held.and(shared.validity().map(drop));
                // The other guards may have gone in the meantime.
                Arc::into_inner(shared).map(|hold| hold.claim)
            }
        };
        let mut first = take_claim(self.first);
        let mut others: Vec<_> = self.others.into_iter().filter_map(take_claim).collect();
        let (mut started, mut confirmed) = (false, Ok(()));
        poll_fn(move |cx| {
            if !std::mem::replace(&mut started, true) {
                // Every name is released, whichever of them was lost.
                let claims = first.iter_mut().chain(&mut others);
                held = claims.map(|claim| claim.unlock(cx)).fold(held, Result::and);
                if first.iter().chain(&others).any(|claim| !claim.absent) {
                    return Poll::Pending;
                }
            }
            for claim in first.iter_mut().chain(&mut others) {
                if let Err(error) = ready!(claim.poll_answer(cx)) {
                    confirmed = Err(error);
                }
            }
            Poll::Ready(held.map_err(Error::Lost).and(confirmed.clone()))
        })
    }
}
