//! Hashes, channels, the clock and the server's identity: all that a script can reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::info::Info;
use crate::resp::Reply;

/// Takes bytes for a client, with the time at which they were sent.
pub(crate) type Outbox = mpsc::UnboundedSender<(Instant, Vec<u8>)>;
/// Copied when written, so that forks and snapshots are cheap.
pub(crate) type Hash = Arc<BTreeMap<Vec<u8>, Vec<u8>>>;

pub(crate) struct Store {
    pub(crate) hashes: BTreeMap<Vec<u8>, Hash>,
    pub(crate) connections: BTreeMap<u64, Outbox>,
    /// Channels are inboxes, so each has one listener.
    pub(crate) listeners: BTreeMap<Vec<u8>, u64>,
    pub(crate) info: Info,
    /// When the clock was last set, and to what time since the Unix epoch.
    clock: (Instant, Duration),
}

impl Store {
    pub(crate) fn new() -> Self {
        // Whole seconds, so that a test under paused time sees the same milliseconds on every run.
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let since_epoch = Duration::from_secs(since_epoch.as_secs());
        Self {
            hashes: BTreeMap::new(),
            connections: BTreeMap::new(),
            listeners: BTreeMap::new(),
            info: Info::new(),
            clock: (Instant::now(), since_epoch),
        }
    }

    pub(crate) fn fork(&self) -> Self {
        let info = self.info.successor();
        Self { hashes: self.hashes.clone(), info, clock: self.clock, ..Self::new() }
    }

    pub(crate) fn time(&self) -> Duration {
        self.clock.1.saturating_add(self.clock.0.elapsed())
    }

    pub(crate) fn set_time(&mut self, since_epoch: Duration) {
        self.clock = (Instant::now(), since_epoch);
    }

    pub(crate) fn send(&self, connection: u64, bytes: Vec<u8>) -> bool {
        let outbox = self.connections.get(&connection);
        outbox.is_some_and(|outbox| outbox.send((Instant::now(), bytes)).is_ok())
    }

    pub(crate) fn call(&mut self, name: &[u8], args: &[Vec<u8>]) -> Reply {
        match (name, args) {
            (b"HGET", [key, field]) => self.get(key, field),
            (b"HMGET", [key, fields @ ..]) => {
                Reply::Array(fields.iter().map(|field| self.get(key, field)).collect())
            }
            (b"HSET", [key, pairs @ ..]) => {
                let hash = Arc::make_mut(self.hashes.entry(key.clone()).or_default());
                let old = pairs.chunks(2).map(|pair| hash.insert(pair[0].clone(), pair[1].clone()));
                Reply::count(old.filter(Option::is_none).count())
            }
            (b"HDEL", [key, fields @ ..]) => {
                Reply::count(match self.hashes.get_mut(key).map(Arc::make_mut) {
                    Some(hash) => fields.iter().filter_map(|field| hash.remove(field)).count(),
                    None => 0,
                })
            }
            (b"HLEN", [key]) => Reply::count(self.hashes.get(key).map_or(0, |hash| hash.len())),
            (b"EXISTS", [key]) => {
                Reply::Integer(self.hashes.get(key).is_some_and(|hash| !hash.is_empty()).into())
            }
            (b"HKEYS", [key]) => {
                let fields = self.hashes.get(key).into_iter().flat_map(|hash| hash.keys());
                Reply::Array(fields.map(Reply::text).collect())
            }
            (b"HSCAN", [key, cursor, _, count]) => {
                self.scan(key, cursor, String::from_utf8_lossy(count).parse().unwrap_or(10))
            }
            (b"DEL", [key]) => Reply::count(self.hashes.remove(key).into_iter().len()),
            (b"TIME", []) => {
                let now = self.time();
                let parts = [now.as_secs(), now.subsec_micros().into()];
                Reply::Array(parts.map(|part| Reply::text(part.to_string())).into())
            }
            (b"INFO", sections) => Reply::text(self.info.report(sections)),
            (b"PUBLISH" | b"SPUBLISH", [channel, message]) => {
                let push = Reply::Push([b"message", &channel[..], message].map(Reply::text).into());
                let listener = self.listeners.get(channel);
                Reply::Integer(listener.is_some_and(|&id| self.send(id, push.encode())).into())
            }
            (b"PUBSUB", [verb, channel]) if verb.ends_with(b"NUMSUB") => {
                let listeners = self.listeners.contains_key(channel).into();
                Reply::Array(vec![Reply::text(channel), Reply::Integer(listeners)])
            }
            (b"PUBSUB", [verb, pattern]) if verb.ends_with(b"CHANNELS") => {
                let channels = self.listeners.keys().filter(|name| matches(pattern, name));
                Reply::Array(channels.map(Reply::text).collect())
            }
            _ => Reply::Error(format!("ERR unknown command '{}'", name.escape_ascii())),
        }
    }

    fn get(&self, key: &[u8], field: &[u8]) -> Reply {
        self.hashes.get(key).and_then(|hash| hash.get(field)).map_or(Reply::Null, Reply::text)
    }

    /// A cursor is the next field to visit. No field of redbaton's sorts before "0".
    fn scan(&self, key: &[u8], cursor: &[u8], count: usize) -> Reply {
        let mut rest =
            self.hashes.get(key).into_iter().flat_map(|hash| hash.range(cursor.to_vec()..));
        let page = rest.by_ref().take(count).flat_map(|(field, value)| [field, value]);
        let page = page.map(Reply::text).collect();
        let next = rest.next().map_or(&b"0"[..], |(field, _)| field);
        Reply::Array(vec![Reply::text(next), Reply::Array(page)])
    }
}

/// Knows only the wildcard `*`.
fn matches(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        Some((b'*', rest)) => (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])),
        Some((byte, rest)) => text.first() == Some(byte) && matches(rest, &text[1..]),
        None => text.is_empty(),
    }
}
