//! Subscriptions for waiting tickets: any number of channels, on one connection per node.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use parking_lot::Mutex;
use redis::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::names;
use crate::clock::Time;
use crate::format::{Format, Retry};
use crate::lane::Lane;
use crate::net::{Fault, Network, Node, Purpose};
use crate::ops::Id;

/// How long a channel without waiters may stay subscribed.
const LINGER: Duration = Duration::from_secs(3);

pub(super) struct Listener {
    network: Arc<Network>,
    lane: Arc<Lane>,
    channels: Mutex<HashMap<Vec<u8>, Channel>>,
}

struct Channel {
    waiters: BTreeSet<Id>,
    /// How many waiters one piece of news wakes. Each that then leaves wakes as many again.
    breadth: usize,
    last_news: Time,
}

impl Listener {
    pub(super) fn new(network: Arc<Network>, lane: Arc<Lane>) -> Arc<Self> {
        Arc::new(Self { network, lane, channels: Mutex::default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.channels.lock().is_empty()
    }

    /// Adds a ticket that was refused by a request sent at `asked`.
    pub(super) fn join(self: &Arc<Self>, name: Vec<u8>, format: &Format, id: Id, asked: Time) {
        match self.channels.lock().entry(name) {
            Entry::Occupied(mut entry) => {
                let channel = entry.get_mut();
                if channel.waiters.insert(id) && channel.last_news >= asked {
                    self.wake(channel);
                }
            }
            Entry::Vacant(entry) => {
                let all_may_pass = matches!(format, Format::RwLock | Format::Latch);
                let breadth = if all_may_pass { usize::MAX } else { 4 };
                self.network.executor.spawn(Arc::clone(self).follow(entry.key().clone())).forget();
                entry.insert(Channel { waiters: [id].into(), breadth, last_news: Time::START });
            }
        }
    }

    pub(super) fn leave(&self, name: &[u8], id: Id) {
        if let Some(channel) = self.channels.lock().get_mut(name)
            && channel.waiters.remove(&id)
            && channel.breadth != usize::MAX
        {
            self.wake(channel);
        }
    }

    fn wake(&self, channel: &mut Channel) {
        self.lane.with(|state| {
            let (mut woken, mut gone) = (0, Vec::new());
            for &id in &channel.waiters {
                match state.look(id) {
                    true => woken += 1,
                    false => gone.push(id),
                }
                if woken == channel.breadth {
                    break;
                }
            }
            for id in &gone {
                channel.waiters.remove(id);
            }
        });
    }

    fn news(&self, name: &[u8]) {
        if let Some(channel) = self.channels.lock().get_mut(name) {
            channel.last_news = self.network.clock.now();
            self.wake(channel);
        }
    }

    /// Forgets the channel if nobody waits on it.
    fn is_deserted(&self, name: &[u8]) -> bool {
        let mut channels = self.channels.lock();
        channels.get(name).is_some_and(|channel| channel.waiters.is_empty())
            && channels.remove(name).is_some()
    }

    async fn follow(self: Arc<Self>, name: Vec<u8>) {
        let mut failures = 0;
        while self.listen(&name, &mut failures).await.is_err() {
            // Without a subscription, this is how often waiters poll.
            sleep(Retry::reconnect().pause(failures, names::slot(&name).into())).await;
            failures += 1;
            self.news(&name);
            if self.is_deserted(&name) {
                return;
            }
        }
    }

    async fn listen(&self, name: &[u8], failures: &mut u32) -> Result<(), Fault> {
        let slot = names::slot(name);
        let node = self.network.current_primary(slot, Purpose::Subscriptions).await?;
        let mut messages = node.inbox(name);
        for family in families(&node) {
            node.query::<Value>(redis::cmd(&format!("{family}SUBSCRIBE")).arg(name)).await?;
        }
        *failures = 0;
        // The release may have come before the subscription did.
        self.news(name);
        let mut check_at = Instant::now() + LINGER;
        loop {
            match timeout_at(check_at, messages.recv()).await {
                Ok(Some(_)) => self.news(name),
                Ok(None) => return Err(node.hung_up()),
                Err(_) if self.is_deserted(name) => break,
                Err(_) => {
                    check_at += LINGER;
                    self.network.vouch(slot, &node, self.network.clock.now()).await?;
                }
            }
        }
        // Sent without a pause, so that a new subscription to the same channel comes after.
        node.unsubscribe(name).await;
        Ok(())
    }
}

/// Java publishes to one family of channels, and there is no telling which.
fn families(node: &Node) -> &'static [&'static str] {
    if node.is_sharded() { &["", "S"] } else { &[""] }
}
