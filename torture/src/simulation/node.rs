//! A server that holds data, and replication between two of them as Redis does it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use redbaton_memory::Server;
use tokio::time::Instant;

use super::resp::HOST;
use super::{LEASE, up_to};

pub(super) type Hash = Arc<BTreeMap<Vec<u8>, Vec<u8>>>;
pub(super) type Data = BTreeMap<Vec<u8>, Hash>;

pub(super) struct Node {
    pub(super) server: Server,
    pub(super) is_up: bool,
    /// Whom it follows, if it is a replica.
    pub(super) primary: Option<usize>,
    /// How long a write takes to reach it.
    pub(super) lag: Duration,
    /// How many faults hold up the link to its primary.
    pub(super) stalls: u32,
    /// A replica that has had nothing since it started is never promoted.
    pub(super) has_data: bool,
    /// Its primary has lost its data, and with it any knowledge of this node, which has not synced since.
    pub(super) is_forgotten: bool,
    pub(super) history: History,
    link: Link,
    heard: Instant,
    stats: Stats,
    rng: Rng,
}

/// What a process has counted since it started.
#[derive(Default)]
struct Stats {
    role_changes: u32,
    full_syncs: u32,
    partial_syncs: u32,
}

/// Which stream of writes a node has seen, and how much of it.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub(super) id: u64,
    offset: u64,
    /// The stream that this one branched from, and where.
    parent: (u64, u64),
    has_backlog: bool,
}

enum Link {
    Down { until: Instant },
    Syncing { until: Instant },
    Online(VecDeque<Change>),
}

struct Change {
    due: Instant,
    key: Vec<u8>,
    hash: Option<Hash>,
}

impl Node {
    pub(super) fn new(server: Server, primary: Option<usize>, mut rng: Rng) -> Self {
        Self {
            server,
            is_up: true,
            primary,
            lag: up_to(&mut rng, Duration::from_millis(3)),
            stalls: 0,
            has_data: primary.is_none(),
            is_forgotten: false,
            history: History { id: rng.u64(1..), ..History::default() },
            link: Link::Down { until: Instant::now() },
            heard: Instant::now(),
            stats: Stats::default(),
            rng,
        }
    }

    pub(super) fn data(&self) -> Data {
        self.server.with_data(|data| data.clone())
    }

    pub(super) fn hash(&self, key: &[u8]) -> Option<Hash> {
        self.server.with_data(|data| data.get(key).cloned())
    }

    pub(super) fn set_hash(&self, key: &[u8], hash: Option<Hash>) {
        self.server.with_data(|data| match hash {
            Some(hash) => data.insert(key.to_vec(), hash),
            None => data.remove(key),
        });
    }

    pub(super) fn is_online(&self) -> bool {
        matches!(self.link, Link::Online(_))
    }

    pub(super) fn set_up(&mut self, is_up: bool) {
        self.is_up = is_up;
        if is_up { self.server.start() } else { self.server.stop() }
    }

    pub(super) fn restart(&mut self, snapshot: Data) {
        self.server.restart();
        self.server.with_data(|data| *data = snapshot);
        self.set_up(self.is_up);
        self.history = History { id: self.rng.u64(1..), ..History::default() };
        (self.has_data, self.stats) = (self.primary.is_none(), Stats::default());
        self.hang_up();
    }

    /// `REPLICAOF NO ONE`.
    pub(super) fn promote(&mut self) {
        self.history.parent = (self.history.id, self.history.offset);
        self.history.id = self.rng.u64(1..);
        self.change_role(None);
    }

    /// `REPLICAOF`.
    pub(super) fn follow(&mut self, primary: usize) {
        if self.primary != Some(primary) {
            self.change_role(Some(primary));
        }
    }

    fn change_role(&mut self, primary: Option<usize>) {
        self.primary = primary;
        self.stats.role_changes += 1;
        self.hang_up();
    }

    /// Closes the link to its primary, with all that is on it.
    pub(super) fn hang_up(&mut self) {
        let wait = up_to(&mut self.rng, LEASE) * u32::from(self.rng.bool());
        self.link = Link::Down { until: Instant::now() + wait };
    }

    /// Counts a write that this primary has made.
    pub(super) fn count_write(&mut self) {
        self.history.offset += u64::from(self.history.has_backlog);
    }

    /// Puts its primary's write on the way to this replica.
    pub(super) fn send(&mut self, key: &[u8], hash: Option<Hash>) {
        if let Link::Online(changes) = &mut self.link {
            changes.push_back(Change { due: Instant::now() + self.lag, key: key.to_vec(), hash });
        }
    }

    /// Does all that this replica has had the time to do.
    pub(super) fn catch_up(&mut self, primary: &mut Self) {
        let now = Instant::now();
        if !self.is_up || !primary.is_up || primary.primary.is_some() {
            self.link = Link::Down { until: now };
            return;
        } else if self.stalls > 0 {
            return;
        }
        self.heard = now;
        match &mut self.link {
            Link::Down { until } if *until <= now => self.connect(primary),
            Link::Syncing { until } if *until <= now => self.copy(primary, (0, 0)),
            Link::Online(changes) => {
                let due = changes.iter().take_while(|change| change.due <= now).count();
                for Change { key, hash, .. } in changes.drain(..due).collect::<Vec<_>>() {
                    self.set_hash(&key, hash);
                    self.history.offset += 1;
                }
            }
            _ => {}
        }
    }

    fn connect(&mut self, primary: &mut Self) {
        let (ours, theirs) = (self.history, primary.history);
        let is_in_parent = ours.id == theirs.parent.0 && ours.offset <= theirs.parent.1;
        if theirs.has_backlog && (ours.id == theirs.id || is_in_parent) {
            primary.stats.partial_syncs += 1;
            let parent = if is_in_parent { (ours.id, ours.offset) } else { ours.parent };
            return self.copy(primary, parent);
        }
        primary.stats.full_syncs += 1;
        if !theirs.has_backlog {
            let id = self.rng.u64(1..);
            primary.history = History { id, parent: (0, 0), has_backlog: true, ..theirs };
        }
        // Redis 6.2 frees the backlog as a full sync begins, so a promotion in it leaves no trace.
        self.history.has_backlog = false;
        self.link = Link::Syncing { until: Instant::now() + up_to(&mut self.rng, LEASE * 2) };
    }

    fn copy(&mut self, primary: &Self, parent: (u64, u64)) {
        self.server.with_data(|data| *data = primary.data());
        (self.history, self.is_forgotten) = (History { parent, ..primary.history }, false);
        (self.link, self.has_data) = (Link::Online(VecDeque::new()), true);
    }

    /// Brings `INFO` up to date, given its replicas and their ports.
    pub(super) fn report<'a>(&self, replicas: impl Iterator<Item = (usize, &'a Self)>) {
        let mut info = match self.primary {
            Some(port) => format!("role:slave\r\nmaster_host:{HOST}\r\nmaster_port:{port}\r\n"),
            None => "role:master\r\n".to_owned(),
        };
        let replicas: Vec<_> = replicas.filter_map(|(port, node)| node.describe(port)).collect();
        let _ = write!(info, "connected_slaves:{}\r\n", replicas.len());
        for (index, replica) in replicas.iter().enumerate() {
            let _ = write!(info, "slave{index}:{replica}\r\n");
        }
        let History { id, offset, parent: (parent, branched), has_backlog } = self.history;
        let second_offset = if parent == 0 { -1 } else { branched as i64 + 1 };
        let _ = write!(
            info,
            "master_replid:{id:040x}\r\nmaster_replid2:{parent:040x}\r\n\
             master_repl_offset:{offset}\r\nsecond_repl_offset:{second_offset}\r\n\
             repl_backlog_active:{}\r\n",
            u8::from(has_backlog)
        );
        let Stats { role_changes, full_syncs, partial_syncs } = self.stats;
        let stats = format!(
            "sync_full:{full_syncs}\r\nsync_partial_ok:{partial_syncs}\r\nevicted_keys:0\r\n"
        );
        let mut commands = "cmdstat_info:calls=1,usec=0\r\n".to_owned();
        if role_changes > 0 {
            let _ = write!(commands, "cmdstat_replicaof:calls={role_changes},usec=0\r\n");
        }
        self.server.set_info(info, stats, commands);
    }

    fn describe(&self, port: usize) -> Option<String> {
        let (state, offset) = match self.link {
            Link::Down { .. } => return None,
            Link::Syncing { .. } => ("wait_bgsave", 0),
            Link::Online(_) => ("online", self.history.offset),
        };
        let lag = self.heard.elapsed().as_secs();
        Some(format!("ip={HOST},port={port},state={state},offset={offset},lag={lag}"))
    }
}
