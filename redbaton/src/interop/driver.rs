use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hashbrown::HashMap;
use tokio::time::sleep;

use super::courtesy::Courtesy;
use super::listener::Listener;
use super::names;
use super::transport::Transport;
use crate::error::Error;
use crate::format::{Format, Retry};
use crate::lane::Lane;
use crate::name::Name;
use crate::net::{Fault, Network};
use crate::ops::{Ask, Batch, Id, Outcome, Report};
use crate::state::State;

pub(crate) struct Driver {
    lane: Arc<Lane>,
    transport: Arc<Transport>,
    listener: Arc<Listener>,
    courtesy: Courtesy,
    /// How often each waiter for a plain lock has been refused.
    refusals: HashMap<Id, u32>,
    last_number: u64,
    failures: u32,
}

impl Driver {
    pub(crate) fn new(
        network: &Arc<Network>,
        lane: &Arc<Lane>,
        client: u64,
        namespace: &str,
    ) -> Self {
        Self {
            lane: Arc::clone(lane),
            transport: Arc::new(Transport::new(Arc::clone(network), client, namespace.to_owned())),
            listener: Listener::new(Arc::clone(network), Arc::clone(lane)),
            courtesy: Courtesy::default(),
            refusals: HashMap::new(),
            last_number: 0,
            failures: 0,
        }
    }

    /// Runs until the lane is finished.
    pub(crate) async fn run(mut self) {
        Arc::clone(&self.lane).keep_time_during(self.pump()).await;
    }

    async fn pump(&mut self) -> Infallible {
        // On a cluster a batch becomes a script call per slot.
        let window =
            if self.transport.network.is_cluster { 1024 } else { Batch::USUALLY_IN_FLIGHT };
        let may_send = |in_flight, state: &State| {
            in_flight < window
                || in_flight < Batch::MOST_IN_FLIGHT && state.unsent() >= Batch::LARGEST
        };
        let mut in_flight = FuturesUnordered::new();
        loop {
            while let Some(batch) = self
                .lane
                .with(|state| may_send(in_flight.len(), state).then(|| state.next_batch())?)
            {
                in_flight.extend(
                    self.split(batch).into_iter().map(|(slot, part)| self.send(slot, part)),
                );
            }
            tokio::select! {
                biased;
                Some((slot, batch, outcomes)) = in_flight.next() => match outcomes {
                    Ok(outcomes) => self.complete(batch, outcomes),
                    // One forbidden name fails its whole batch, and must not take the others down.
                    Err(Fault::KeyDenied(message)) => {
                        let parts = batch.split(Name::clone);
                        if parts.len() > 1 {
                            in_flight.extend(parts.into_values().map(|part| self.send(slot, part)));
                        } else {
                            parts.into_values().for_each(|part| self.deny(part, &message));
                        }
                    }
                    Err(fault) => {
                        self.failures += 1;
                        self.lane.with(|state| {
                            state.retry(batch);
                            state.disconnected(&fault.about("the lock's key"));
                        });
                    }
                },
                () = self.lane.unsent.notified(), if in_flight.len() < window => {}
            }
        }
    }

    /// Divides a batch by slot, and answers those who must pause without asking the server.
    fn split(&mut self, mut batch: Batch) -> BTreeMap<u16, Batch> {
        let now = batch.sent;
        batch.releases.iter().for_each(|release| self.courtesy.releasing(release, now));
        let delay = |ask: Ask<'_>| {
            let exempt = ask.granted || ask.terms.mode.is_try();
            self.courtesy.delay(&ask.terms.name, ask.id, now).filter(|_| !exempt)
        };
        let paused = batch.extract(|ask| delay(ask).is_some());
        if paused.len() > 0 {
            let outcomes = paused.asks().filter_map(delay).map(Outcome::Waiting).collect();
            self.lane
                .with(|state| state.complete(paused, Report { outcomes, ..Report::default() }));
        }
        let is_cluster = self.transport.network.is_cluster;
        batch.split(|name: &Name| if is_cluster { names::slot(name.as_bytes()) } else { 0 })
    }

    fn send(
        &mut self,
        slot: u16,
        batch: Batch,
    ) -> impl Future<Output = (u16, Batch, Result<Vec<Outcome>, Fault>)> + use<> {
        self.last_number += 1;
        let (transport, number, failures) =
            (Arc::clone(&self.transport), self.last_number, self.failures);
        async move {
            let outcomes = transport.exchange(slot, number, &batch).await;
            if !matches!(outcomes, Ok(_) | Err(Fault::KeyDenied(_))) {
                sleep(Retry::reconnect().pause(failures, transport.client)).await;
            }
            (slot, batch, outcomes)
        }
    }

    fn complete(&mut self, batch: Batch, mut outcomes: Vec<Outcome>) {
        self.failures = 0;
        let (client, now) = (self.transport.client, self.lane.clock.now());
        let newest = self.lane.with(|state| state.newest_id());
        let stop_waiting = |driver: &mut Self, id, terms| {
            driver.refusals.remove(&id);
            if !driver.listener.is_empty()
                && let Some(channel) = names::channel(terms, client, id)
            {
                driver.listener.leave(&channel, id);
            }
        };
        for (ask, outcome) in batch.asks().zip(&mut outcomes).filter(|(ask, _)| !ask.granted) {
            match (&outcome, &ask.terms.format) {
                (Outcome::Waiting(_), Format::Plain(options)) => {
                    *outcome = self.retry_plain(ask.id, &options.retry);
                }
                (Outcome::Waiting(_), format) => {
                    let channel = names::channel(ask.terms, client, ask.id).unwrap_or_default();
                    self.listener.join(channel, format, ask.id, batch.sent);
                }
                _ => stop_waiting(self, ask.id, ask.terms),
            }
        }
        for release in &batch.releases {
            self.courtesy.released(release, newest, now);
            if !release.used {
                stop_waiting(self, release.id, &release.terms);
            }
        }
        self.lane.with(|state| {
            state.measure(now - batch.sent);
            state.complete(batch, Report { outcomes, ..Report::default() });
        });
    }

    fn deny(&mut self, batch: Batch, message: &str) {
        let denied = Outcome::Refused(Error::Denied(message.to_owned()));
        let asks = batch.asks().map(|ask| if ask.granted { Outcome::Gone } else { denied.clone() });
        let outcomes = asks.chain(batch.calls.iter().map(|_| denied.clone())).collect();
        self.complete(batch, outcomes);
    }

    fn retry_plain(&mut self, id: Id, retry: &Retry) -> Outcome {
        let earlier = self.refusals.remove(&id).unwrap_or(0);
        if retry.attempts.is_some_and(|attempts| earlier + 1 >= attempts) {
            return Outcome::Refused(Error::Busy { holder: None });
        }
        self.refusals.insert(id, earlier.saturating_add(1));
        Outcome::Waiting(retry.pause(earlier, self.transport.client ^ id))
    }
}
