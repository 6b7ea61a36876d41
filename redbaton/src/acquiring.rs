//! Carrying out an attempt. A client may have a million under way, so the usual one is small and
//! needs no box.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tracing::Span;

use crate::claim::Claim;
use crate::clock::Time;
use crate::engine::Engine;
use crate::error::Result;
use crate::guard::Guard;
use crate::ops::Terms;
use crate::section::{Hold, Section};
use crate::telemetry;
use crate::token::Token;

/// The future of an [`Acquire`](crate::Acquire), which describes its errors and cancel safety.
#[must_use = "nothing is acquired until this is awaited"]
pub struct Acquiring<T = Token> {
    work: Work,
    max_hold: Option<Duration>,
    token: PhantomData<fn() -> T>,
}

pub(crate) enum Work {
    One(Take),
    Other(BoxFuture<'static, Result<Section>>),
}

impl<T> Acquiring<T> {
    pub(crate) fn new(work: Work, max_hold: Option<Duration>) -> Self {
        Self { work, max_hold, token: PhantomData }
    }
}

impl<T> Future for Acquiring<T> {
    type Output = Result<Guard<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let section = match &mut self.work {
            Work::One(take) => Section::new(ready!(take.poll_unpin(cx))?.into()),
            Work::Other(work) => ready!(work.poll_unpin(cx))?,
        };
        if let Some(limit) = self.max_hold {
            section.limit(limit);
        }
        Poll::Ready(Ok(Guard::new(section)))
    }
}

impl<T> fmt::Debug for Acquiring<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquiring").finish_non_exhaustive()
    }
}

/// The wait for one name.
pub(crate) struct Take {
    engine: Arc<Engine>,
    deadline: Time,
    step: Step,
}

enum Step {
    Start(Arc<Terms>),
    Wait(Arc<Terms>, Claim, Span),
    Done,
}

impl Take {
    pub(crate) fn new(engine: Arc<Engine>, terms: Arc<Terms>, deadline: Time) -> Self {
        Self { engine, deadline, step: Step::Start(terms) }
    }
}

impl Future for Take {
    type Output = Result<Hold>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Hold>> {
        let (terms, mut claim, span) = match std::mem::replace(&mut self.step, Step::Done) {
            Step::Start(terms) => {
                let claim = Claim::unstarted(self.engine.lane(&terms.name, &terms.format)?);
                let span =
                    tracing::debug_span!("acquire", name = ?terms.name, weight = terms.weight);
                (terms, claim, span)
            }
            Step::Wait(terms, claim, span) => (terms, claim, span),
            Step::Done => panic!("an attempt was polled after it ended"),
        };
        match span.in_scope(|| claim.poll_grant(&terms, self.deadline, cx)) {
            Poll::Pending => {
                self.step = Step::Wait(terms, claim, span);
                Poll::Pending
            }
            Poll::Ready(Ok(token)) => {
                tracing::debug!(name = ?terms.name, token, "acquired");
                Poll::Ready(Ok(Hold::new(self.engine.id, claim, terms, Token(token))))
            }
            Poll::Ready(Err(error)) => {
                telemetry::failed(&error);
                tracing::debug!(name = ?terms.name, %error, "not acquired");
                Poll::Ready(Err(error))
            }
        }
    }
}
