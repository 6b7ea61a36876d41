//! Attempts that are more than one wait: several names, an owner's, and those that spend a period.

use std::sync::Arc;

use crate::acquiring::Take;
use crate::claim::Claim;
use crate::clock::Time;
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::ops::{Kind, Mode, Terms};
use crate::reentry::Holdings;
use crate::section::{Hold, Section};
use crate::wire::call;
use crate::{fence, telemetry};

pub(crate) struct Attempt {
    pub(crate) engine: Arc<Engine>,
    pub(crate) owner: Option<Arc<Holdings>>,
    pub(crate) deadline: Time,
    pub(crate) skips_if_unsure: bool,
}

impl Attempt {
    pub(crate) async fn run(self, wanted: Vec<Terms>) -> Result<Section> {
        let wanted = in_order(wanted)?;
        let waits = !wanted.iter().any(|terms| terms.mode.is_try());
        loop {
            let (mut section, reenters) = self.take_all(&wanted).await?;
            let prepared = match wanted[0].mode {
                Mode::Periodic(period) => self.spend(&mut section, period, reenters).await,
                _ => self.unify_tokens(&section, reenters).await,
            };
            match prepared.and_then(|()| section.validity().map_err(Error::Lost)) {
                Ok(_) => {
                    self.owner.iter().for_each(|owner| owner.remember(&section));
                    return Ok(section);
                }
                // One name was lost during the wait for another, or for the replicas.
                Err(Error::Lost(_)) if !reenters || wanted.len() > 1 => {}
                Err(Error::Unreachable(_)) if waits && self.engine.now() < self.deadline => {}
                Err(error) => {
                    telemetry::failed(&error);
                    return Err(error);
                }
            }
        }
    }

    /// Also returns whether the owner had any of the names already.
    async fn take_all(&self, wanted: &[Arc<Terms>]) -> Result<(Section, bool)> {
        let reenter = |terms: &Arc<Terms>| match &self.owner {
            Some(owner) if terms.kind == Kind::Lock => owner.reenter(terms),
            _ => Ok(None),
        };
        let held = wanted.iter().map(reenter).collect::<Result<Vec<_>>>()?;
        let reenters = held.iter().any(Option::is_some);
        let mut holds = Vec::with_capacity(wanted.len());
        for (terms, held) in wanted.iter().zip(held) {
            let take = || Take::new(Arc::clone(&self.engine), Arc::clone(terms), self.deadline);
            holds.push(match held {
                Some(hold) => hold,
                None => Arc::new(take().await?),
            });
        }
        let first = holds.remove(0);
        Ok((Section { others: holds.into(), ..Section::new(first) }, reenters))
    }

    async fn unify_tokens(&self, section: &Section, reenters: bool) -> Result<()> {
        if section.holds().all(|hold| hold.fence() == section.first.fence()) && !reenters
            || section.others.is_empty()
        {
            return Ok(());
        }
        // An outer guard shows the new token too, so it must be valid for that guard's other names.
        let mut outer =
            self.owner.iter().filter(|_| reenters).flat_map(|it| it.all()).collect::<Vec<_>>();
        outer.retain(|hold| hold.keep_ticket().is_ok());
        fence::unify(&section.holds().chain(&outer).collect::<Vec<_>>(), self.deadline).await
    }

    /// Has the replicas confirm that the period is spent. A new ticket has spent it already, and
    /// gives it back if it is dropped before this ends.
    async fn spend(&self, section: &mut Section, period: u64, reenters: bool) -> Result<()> {
        let Hold { claim, terms, .. } = &*section.first;
        let ticket = section.first.keep_ticket()?;
        let spend = call::spend(&terms.name, &ticket, period, !reenters, self.skips_if_unsure);
        let answer = Claim::start(&claim.lane, |state| state.call(spend, self.deadline))?;
        let may_have_run = answer.answer().await?.number == 1;
        if may_have_run {
            tracing::warn!(
                name = ?terms.name,
                "the job may have run in this period: the server is new or has lost data"
            );
        }
        claim.lane.with(|state| state.mark_used(claim.id)).map_err(Error::Lost)?;
        section.may_have_run = may_have_run;
        Ok(())
    }
}

/// Everyone takes names in byte order, which is why two attempts cannot deadlock.
fn in_order(mut wanted: Vec<Terms>) -> Result<Vec<Arc<Terms>>> {
    if wanted.len() > 1 {
        wanted.iter().try_for_each(|terms| terms.name.check())?;
        if wanted.iter().any(|terms| matches!(terms.mode, Mode::Periodic(_))) {
            return Err(invalid!("once_per cannot be joined: a failure would spend its period"));
        }
        // See `fence::unify`.
        wanted.iter_mut().for_each(Terms::leave_turns);
        wanted.sort_by(|a, b| a.name.cmp(&b.name));
        // Permits that were asked for twice are wanted twice, so those are not repeats.
        wanted.dedup_by(|a, b| a == b && a.kind == Kind::Lock);
        if let Some([twice, _]) = wanted.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(invalid!("{:?} is asked for twice, and would wait for itself", twice.name));
        }
    }
    Ok(wanted.into_iter().map(Arc::new).collect())
}
