//! One token for several names.
//!
//! The highest of their tokens is above every earlier grant of each. It must also be below every
//! later one, so each counter that did not give it is first raised to it.

use std::sync::Arc;

use futures_util::future::try_join_all;

use crate::claim::Claim;
use crate::clock::Time;
use crate::error::Result;
use crate::format::Format;
use crate::interop;
use crate::section::Hold;
use crate::wire::call;

/// Makes one token valid for all of `holds`, none of which may be sharing a turn: the next task of a
/// turn would get a lower token without asking the server.
pub(crate) async fn unify(holds: &[&Arc<Hold>], deadline: Time) -> Result<()> {
    let Some(highest) = holds.iter().max_by_key(|hold| hold.fence()) else { return Ok(()) };
    let token = highest.fence();
    // Native names have a counter for each bucket, and `RFencedLock` has one for each name.
    let mut raised = vec![&highest.claim.lane];
    let mut calls = Vec::new();
    for Hold { claim, terms, .. } in holds.iter().filter(|it| it.fence() < token).map(|it| &***it) {
        let raise = match &terms.format {
            Format::Native if !raised.iter().any(|lane| Arc::ptr_eq(lane, &claim.lane)) => {
                raised.push(&claim.lane);
                call::raise(&terms.name, token)
            }
            format @ Format::FencedLock => {
                interop::wire::call(&terms.name, "raise", Some(format), token.0)
            }
            _ => continue,
        };
        calls.push(Claim::start(&claim.lane, |state| state.call(raise, deadline))?.answer());
    }
    try_join_all(calls).await?;
    holds.iter().for_each(|hold| hold.raise_fence(token));
    Ok(())
}
