//! The task that joins one bucket's state to the network and the clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::time::sleep;

use crate::error::Error;
use crate::format::Retry;
use crate::lane::Lane;
use crate::link::Link;
use crate::net::{Address, Fault, Network, Purpose};
use crate::ops::Batch;
use crate::state::State;
use crate::wire::reply::Reply;
use crate::wire::request::Session;

/// With two, the client fills one batch while the server runs the other.
const BATCHES_IN_FLIGHT: usize = 2;
/// A batch in flight that is no larger holds nothing back.
const SMALL_BATCH: usize = 8;

/// What all of a client's drivers share.
pub(crate) struct Fleet {
    pub(crate) network: Arc<Network>,
    pub(crate) lanes: Box<[Arc<Lane>]>,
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
    pub(crate) async fn connect(&mut self, init: bool) -> Result<(), Error> {
        let link = async {
            let primary = self.fleet.network.primary(self.session.slot).await?;
            self.open(&primary, init).await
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
            tracing::debug!(bucket = self.session.key, %error, "link lost");
            self.lane.with(|state| {
                self.in_flight.drain(..).for_each(|batch| state.retry(batch));
                state.disconnected(&error);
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
        let talk = async {
            let link = match link {
                Some(link) => link,
                None => self.open(&address, false).await?,
            };
            self.pump(link).await
        };
        tokio::select! {
            biased;
            failed = talk => failed,
            deposed = watch(&fleet.network, &lane, slot, &address) => deposed,
        }
    }

    async fn open(&mut self, primary: &Address, init: bool) -> Result<Link, Fault> {
        let primary = self.fleet.network.node(primary, Purpose::Commands).await?;
        let (link, greeting) =
            Link::open(&self.fleet.network, primary, &mut self.session, init).await?;
        if link.polls && !self.fleet.warned_of_polling.swap(true, Ordering::Relaxed) {
            tracing::warn!("the server refuses subscriptions, so waiters will poll");
        }
        self.take_note(&greeting);
        self.lane.with(|state| state.connected(&greeting.report));
        Ok(link)
    }

    async fn pump(&mut self, mut link: Link) -> Result<Infallible, Fault> {
        let mut replies = FuturesOrdered::new();
        loop {
            while self.in_flight.len() < BATCHES_IN_FLIGHT
                && let Some(batch) = self.next_batch()
            {
                replies.push_back(link.send(&mut self.session, &batch));
                self.in_flight.push_back(batch);
            }
            tokio::select! {
                biased;
                Some(bytes) = replies.next() => {
                    let reply = link.decode(bytes?, &self.in_flight[0])?;
                    self.take_note(&reply);
                    self.vouch(&link.primary.address).await?;
                    self.failures = 0;
                    let batch = self.in_flight.pop_front().expect("each reply has a batch");
                    self.lane.with(|state| state.complete(batch, reply.report));
                }
                push = link.pushes.recv() => {
                    // Anyone may publish to a channel, so what cannot be read is no fault.
                    if let Ok(push) = link.decode(push.ok_or_else(|| link.hung_up())?, &Batch::default()) {
                        self.vouch(&link.primary.address).await?;
                        self.lane.with(|state| state.pushed(push.report));
                    }
                }
                () = self.lane.unsent.notified(), if self.in_flight.len() < BATCHES_IN_FLIGHT => {}
            }
        }
    }

    /// A script call costs as much as many operations, so one that is much smaller than the batch
    /// in flight waits for that to return, and grows meanwhile.
    fn next_batch(&self) -> Option<Batch> {
        let least = self.in_flight.front().map(Batch::len).filter(|&ahead| ahead > SMALL_BATCH);
        self.lane
            .with(|state| (state.unsent() >= least.unwrap_or(0)).then(|| state.next_batch())?)
    }

    /// Asked on receipt, since a delayed batch runs long after it was sent.
    async fn vouch(&self, primary: &Address) -> Result<(), Fault> {
        self.fleet.network.vouch(self.session.slot, primary, self.lane.clock.now()).await
    }

    fn take_note(&mut self, reply: &Reply) {
        self.session.set_server_time(reply.server_time, self.lane.clock.now());
        if reply.sweeping {
            self.lane.with(State::touch);
        }
        if reply.began_grace {
            let grace = reply.report.grace_left;
            tracing::info!(
                bucket = self.session.key,
                ?grace,
                "new or forgetful server; grace begins"
            );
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
) -> Result<Infallible, Fault> {
    let Some(interval) = network.watch_interval() else { return std::future::pending().await };
    loop {
        sleep(interval).await;
        if !lane.with(|state| state.is_idle()) {
            network.vouch(slot, primary, network.clock.now() + interval / 2).await?;
        }
    }
}
