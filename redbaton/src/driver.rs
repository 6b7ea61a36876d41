//! The task that joins one bucket's state to the network and the clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::error::Error;
use crate::event::Event;
use crate::format::Retry;
use crate::lane::Lane;
use crate::link::Link;
use crate::net::{Address, Fault, Network, Purpose};
use crate::ops::Batch;
use crate::state::State;
use crate::wire::reply::{self, Reply};
use crate::wire::request::Session;

/// For how many intervals a lone address is still probed after the last batch. A caller who comes
/// later waits for a probe.
const IDLE_PROBES: u32 = 20;
/// A batch in flight that is no larger holds nothing back.
const SMALL_BATCH: usize = 8;

/// What all of a client's drivers share.
pub(crate) struct Fleet {
    pub(crate) network: Arc<Network>,
    pub(crate) lanes: Box<[Arc<Lane>]>,
    pub(crate) grace: Duration,
    pub(crate) warned_of_polling: AtomicBool,
}

pub(crate) struct Driver {
    fleet: Arc<Fleet>,
    lane: Arc<Lane>,
    session: Session,
    link: Option<Link>,
    in_flight: VecDeque<Batch>,
    /// Since the last batch that was answered.
    failures: u32,
}

impl Driver {
    pub(crate) fn new(fleet: &Arc<Fleet>, bucket: usize, session: Session) -> Self {
        let (fleet, lane) = (Arc::clone(fleet), Arc::clone(&fleet.lanes[bucket]));
        Self { fleet, lane, session, link: None, in_flight: VecDeque::new(), failures: 0 }
    }

    /// Connects ahead of need, so that the caller hears what is wrong.
    pub(crate) async fn connect(&mut self, greeting: u16) -> Result<(), Error> {
        let link = async {
            let primary = self.fleet.network.primary(self.session.slot).await?;
            self.open(&primary, greeting).await
        };
        self.link = Some(link.await.map_err(|fault| fault.about(&self.session.key))?);
        Ok(())
    }

    /// Runs until the lane is finished.
    pub(crate) async fn run(mut self) {
        Arc::clone(&self.lane).keep_time_during(self.keep_linked()).await;
    }

    async fn keep_linked(&mut self) -> Infallible {
        loop {
            while self.link.is_none() && self.lane.with(|state| state.is_idle()) {
                self.lane.unsent.notified().await;
            }
            let Err(fault) = self.use_primary().await;
            let error = fault.about(&self.session.key);
            self.lane.with(|state| {
                self.in_flight.drain(..).for_each(|batch| state.retry(batch));
                state.disconnected(&error);
                state.note(Event::LinkLost {
                    bucket: self.session.key.clone(),
                    error: error.into(),
                });
            });
            sleep(Retry::reconnect().pause(self.failures, self.session.client)).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    async fn use_primary(&mut self) -> Result<Infallible, Fault> {
        let (fleet, lane, slot) =
            (Arc::clone(&self.fleet), Arc::clone(&self.lane), self.session.slot);
        let link = self.link.take();
        let address = match &link {
            Some(link) => link.primary.address.clone(),
            None => fleet.network.primary(slot).await?,
        };
        let sent = Notify::new();
        let talk = async {
            let link = match link {
                Some(link) => link,
                None => self.open(&address, 0).await?,
            };
            self.pump(link, &sent).await
        };
        tokio::select! {
            biased;
            failed = talk => failed,
            deposed = watch(&fleet.network, &lane, slot, &address, &sent) => deposed,
        }
    }

    async fn open(&mut self, primary: &Address, greeting: u16) -> Result<Link, Fault> {
        let primary = self.fleet.network.node(primary, Purpose::Commands).await?;
        let (link, greeting) =
            Link::open(&self.fleet.network, primary, &mut self.session, greeting).await?;
        if link.polls && !self.fleet.warned_of_polling.swap(true, Ordering::Relaxed) {
            self.lane.with(|state| state.note(Event::Polling));
        }
        self.take_note(&greeting);
        self.lane.with(|state| state.connected(&greeting.report));
        Ok(link)
    }

    async fn pump(&mut self, mut link: Link, sent: &Notify) -> Result<Infallible, Fault> {
        let network = Arc::clone(&self.fleet.network);
        self.session.replicas = link.vouch(&network, &self.session).await?.replicas;
        let mut replies = FuturesOrdered::new();
        loop {
            while let Some(batch) = self.next_batch() {
                replies.push_back(link.send(&mut self.session, &batch));
                self.in_flight.push_back(batch);
                sent.notify_one();
            }
            tokio::select! {
                biased;
                Some(reply) = replies.next() => self.take_reply(&mut link, reply?).await?,
                push = link.pushes.recv() => {
                    // Anyone may publish to a channel, so what cannot be read is no fault.
                    if let Ok(push) = reply::decode_push(push.ok_or_else(|| link.hung_up())?) {
                        link.vouch(&network, &self.session).await?;
                        self.lane.with(|state| state.pushed(push));
                    }
                }
                () = self.lane.unsent.notified(), if self.in_flight.len() < Batch::USUALLY_IN_FLIGHT => {}
            }
        }
    }

    async fn take_reply(
        &mut self,
        link: &mut Link,
        (bytes, number): (Bytes, u64),
    ) -> Result<(), Fault> {
        let received = self.lane.clock.now();
        let reply = link.decode(bytes, &self.in_flight[0], number)?;
        self.take_note(&reply);
        let standing = link.vouch(&self.fleet.network, &self.session).await?;
        let batch = self.in_flight.pop_front().expect("each reply has a batch");
        self.session.record(&reply, batch.sent, received);
        (self.session.replicas, self.failures) = (standing.replicas, 0);
        if reply.awaits_replicas {
            link.prompt_replicas();
        }
        self.lane.with(|state| {
            state.set_shelter(self.fleet.grace - standing.overlap);
            state.measure(received - batch.sent);
            state.complete(batch, reply.report);
        });
        Ok(())
    }

    fn next_batch(&self) -> Option<Batch> {
        let least = match self.in_flight.len() {
            Batch::MOST_IN_FLIGHT.. => return None,
            Batch::USUALLY_IN_FLIGHT.. => Batch::LARGEST,
            // A script call costs as much as many operations, so one that is much smaller than the
            // batch in flight waits for that to return, and grows meanwhile.
            _ => self
                .in_flight
                .front()
                .map(Batch::len)
                .filter(|&ahead| ahead > SMALL_BATCH)
                .unwrap_or(0),
        };
        self.lane.with(|state| (state.unsent() >= least).then(|| state.next_batch())?)
    }

    fn take_note(&self, reply: &Reply) {
        if reply.began_grace {
            let (bucket, grace) = (self.session.key.clone(), reply.report.grace_left);
            self.lane.with(|state| state.note(Event::GraceBegun { bucket, grace }));
            // Other buckets may be in the same plight, and their graces had best run together.
            let others = self.fleet.lanes.iter().filter(|lane| !Arc::ptr_eq(lane, &self.lane));
            others.for_each(|lane| lane.with(State::touch));
        }
    }
}

/// Notices a failover that leaves the old primary's connection open.
async fn watch(
    network: &Network,
    lane: &Lane,
    slot: u16,
    primary: &Address,
    sent: &Notify,
) -> Result<Infallible, Fault> {
    let most_idle = if network.has_witnesses() { 0 } else { IDLE_PROBES };
    let mut idle = most_idle;
    loop {
        sleep(network.watch_interval()).await;
        let is_busy =
            sent.notified().now_or_never().is_some() || !lane.with(|state| state.is_idle());
        idle = if is_busy { 0 } else { idle + 1 };
        if idle <= most_idle {
            network.watch(slot, primary).await?;
        } else {
            sent.notified().await;
            idle = 0;
        }
    }
}
