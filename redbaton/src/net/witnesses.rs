//! Keeps a recent [`Hearing`], asking again only when someone needs a newer one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::address::Address;
use super::fault::Fault;
use super::heirs::{Heirs, Succession};
use super::pool::{Pool, Purpose};
use super::testimony::{Hearing, Testimony, Verdict};
use super::{cluster, sentinel};
use crate::clock::{Clock, Time};
use crate::error::Error;

/// How long witnesses that do not settle a hearing are waited for, once any has answered.
const STRAGGLING: Duration = Duration::from_millis(250);

pub(super) struct Witnesses {
    pool: Arc<Pool>,
    /// The Sentinels' name for the primary. A cluster has none.
    service: Option<String>,
    seeds: Vec<Address>,
    clock: Clock,
    latest: Mutex<Latest>,
    heirs: Heirs,
}

#[derive(Default)]
struct Latest {
    hearing: Hearing,
    /// When its questions were sent.
    asked: Option<Time>,
    failure: Option<Fault>,
    /// Everyone that the last hearing with any answer knew of.
    known: BTreeSet<Address>,
}

impl Witnesses {
    pub(super) fn new(
        pool: Arc<Pool>,
        service: Option<String>,
        seeds: Vec<Address>,
        clock: Clock,
    ) -> Self {
        let heirs = Heirs::new(Arc::clone(&pool), clock);
        Self { pool, service, seeds, clock, latest: Mutex::default(), heirs }
    }

    /// Returns what a majority said of `slot` no more than `age` before `at`.
    pub(super) async fn verdict(
        &self,
        slot: u16,
        at: Time,
        age: Duration,
    ) -> Result<Verdict, Fault> {
        let mut latest = self.latest.lock().await;
        if latest.asked.is_none_or(|asked| asked + age < at) {
            self.hear(&mut latest, Hearing::is_settled).await;
        }
        latest.hearing.verdict(slot).ok_or_else(|| {
            let who = if self.service.is_some() { "Sentinels" } else { "the cluster's primaries" };
            match &latest.failure {
                Some(fault) if latest.hearing.0.is_empty() => fault.clone(),
                Some(Fault::Other(error @ Error::Denied(_))) => error.clone().into(),
                _ => Error::Unreachable(format!("no majority of {who} names a primary")).into(),
            }
        })
    }

    /// Whether so many name `primary` that no majority can be naming a predecessor.
    pub(super) async fn confirm(&self, slot: u16, primary: &Address, age: Duration) -> bool {
        let (at, mut latest) = (self.clock.now(), self.latest.lock().await);
        let confirms = |hearing: &Hearing| hearing.confirms(slot, primary);
        if !confirms(&latest.hearing) || latest.asked.is_none_or(|asked| asked + age < at) {
            self.hear(&mut latest, |hearing| hearing.is_settled() && confirms(hearing)).await;
        }
        confirms(&latest.hearing)
    }

    /// Asks whether a primary that is its own majority has been replaced, unless that was asked no
    /// more than `age` before `at`. If its successor answers, that is asked from then on.
    pub(super) async fn is_replaced(&self, primary: &Address, at: Time, age: Duration) -> bool {
        match self.heirs.succession(primary, at, age).await {
            Succession::None => return false,
            Succession::Unsettled => {}
            Succession::Claimed(testimony, asked) => {
                let mut latest = self.latest.lock().await;
                (latest.hearing, latest.asked) = (Hearing(vec![testimony]), Some(asked));
            }
        }
        true
    }

    async fn hear(&self, latest: &mut Latest, is_enough: impl Fn(&Hearing) -> bool) {
        let asked = self.clock.now();
        let mut called: BTreeSet<_> = match latest.hearing.is_settled() {
            true => latest.hearing.panel().cloned().collect(),
            false => latest.known.iter().chain(&self.seeds).cloned().collect(),
        };
        let mut answers: FuturesUnordered<_> =
            called.iter().cloned().map(|to| self.ask(to)).collect();
        let (mut hearing, mut failure) = (Hearing::default(), None);
        while !is_enough(&hearing) {
            let patience = if hearing.0.is_empty() { Duration::MAX } else { STRAGGLING };
            match timeout(patience, answers.next()).await {
                Ok(Some(Ok(testimony))) => hearing.0.push(testimony),
                Ok(Some(Err(fault))) => failure = Some(fault),
                Ok(None) | Err(_) => break,
            }
            let newly_named = hearing.panel().filter(|member| called.insert((*member).clone()));
            answers.extend(newly_named.cloned().map(|to| self.ask(to)));
        }
        if !hearing.0.is_empty() {
            latest.known = hearing.panel().chain(hearing.reserves()).cloned().collect();
            self.heirs.remember(hearing.reserves());
        }
        (latest.hearing, latest.asked, latest.failure) = (hearing, Some(asked), failure);
    }

    async fn ask(&self, witness: Address) -> Result<Testimony, Fault> {
        let node = self.pool.get(&witness, Purpose::Commands).await?;
        match &self.service {
            Some(service) => sentinel::testify(&node, service, self.seeds.len()).await,
            None => cluster::testify(&node).await,
        }
    }
}
