//! Batches as script calls.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::BufMut;
use redis::{Cmd, RedisWrite};

use super::history::History;
use super::operations::{self, full_id};
use super::reply::Reply;
use super::{SCRIPT_DIGEST, bucket};
use crate::clock::Time;
use crate::config::Config;
use crate::ops::Batch;

pub(crate) mod option {
    pub(crate) const INIT: u16 = 1;
    pub(crate) const SHARDED: u16 = 2;
    pub(super) const NO_INFO: u16 = 4;
    pub(super) const NO_TIME: u16 = 8;
    /// The bucket was found by way of `ASK`, and must not be created here.
    pub(crate) const REDIRECTED: u16 = 16;
    pub(super) const CLUSTER: u16 = 32;
    /// Too few witnesses have been heard to begin a grace.
    pub(crate) const UNCONFIRMED: u16 = 64;
    pub(super) const LOCKS: u16 = 128;
    pub(crate) const FORCE: u16 = 256;
    /// The server shows no use of the namespace, which says nothing of the time before it started.
    pub(crate) const UNUSED: u16 = 512;
}

/// How long after its lease a batch may still arrive. It outlasts every resend of a call.
const LATENESS: Duration = Duration::from_secs(10);

/// The pid, the length of the host's name, and that name.
static IDENTITY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let host = gethostname::gethostname();
    let host = &host.as_encoded_bytes()[..host.len().min(255)];
    [&std::process::id().to_be_bytes()[..], &[host.len() as u8], host].concat()
});

/// One client's dealings with one bucket, across connections.
pub(crate) struct Session {
    pub(crate) key: String,
    pub(crate) slot: u16,
    pub(crate) layout: String,
    pub(crate) client: u64,
    /// The primary's term under Sentinel.
    pub(crate) term: Option<u32>,
    /// How many replicas the witnesses would promote.
    pub(crate) replicas: u8,
    /// The bucket's slot is being imported by the node that has it.
    pub(crate) imported: bool,
    inbox_prefix: String,
    /// How the bucket's stamp ends, when it is not imported and when it is.
    places: [String; 2],
    max_lease: Duration,
    grace: Duration,
    options: u16,
    last_number: u64,
    history: History,
}

impl Session {
    pub(crate) fn new(config: &Config, client: u64, bucket: usize, buckets: usize) -> Self {
        let (key, slot) = bucket::locate(&config.namespace, bucket);
        Self {
            // Channels, unlike keys, are shared by all databases.
            inbox_prefix: format!("{key}:inbox:{}:", config.database()),
            places: ["", " imported"].map(|state| format!("db:{}{state}", config.database())),
            key,
            slot,
            layout: bucket::layout(config, buckets),
            client,
            term: None,
            replicas: 0,
            imported: false,
            max_lease: config.max_lease,
            grace: config.grace(),
            options: (option::NO_INFO * u16::from(config.without_info))
                | (option::NO_TIME * u16::from(config.without_time))
                | (option::CLUSTER * u16::from(buckets > 1)),
            last_number: 0,
            history: History::new(config.max_lease, config.grace()),
        }
    }

    pub(crate) fn inbox(&self) -> String {
        format!("{}{:016x}", self.inbox_prefix, self.client)
    }

    /// Takes in the reply to a batch that left no earlier than `sent`.
    pub(crate) fn record(&mut self, reply: &Reply, sent: Time, now: Time) {
        self.history.record(reply, sent, now);
    }

    /// Also returns the batch's number, which its reply repeats.
    pub(crate) fn encode(&mut self, batch: &Batch, options: u16, polls: bool) -> (Cmd, u64) {
        self.last_number += 1;
        // A cluster's clients all find it the same way, so the script need not compare them.
        let locks =
            self.options & option::CLUSTER == 0 && batch.asks().any(|ask| ask.terms.weight > 0);
        let header =
            self.header(batch, options | self.options | (option::LOCKS * u16::from(locks)));
        let (operations, names) = operations::encode(header, self.client, batch, polls);
        let mut command = Cmd::with_capacity(9 + names.len(), 384 + 32 * batch.len());
        command.arg("EVALSHA").arg(&*SCRIPT_DIGEST).arg("1").arg(&self.key);
        command.arg(&operations[..]).arg(&self.layout).arg(&self.inbox_prefix).arg(&IDENTITY[..]);
        command.arg(&self.places[usize::from(self.imported)]);
        for name in names {
            let mut field = command.writer_for_next_arg();
            field.write_all(b"L").and(field.write_all(name)).expect("memory can be written to");
        }
        (command, self.last_number)
    }

    fn header(&self, batch: &Batch, options: u16) -> Vec<u8> {
        let lifetime = (self.max_lease + LATENESS).as_millis() as u64;
        let wall_time = match options & option::NO_TIME {
            0 => Duration::ZERO,
            _ => std::time::UNIX_EPOCH.elapsed().unwrap_or_default(),
        };
        let mut header = Vec::with_capacity(192 + 2 * batch.len());
        header.put_slice(&full_id(self.client, 0)[..9]);
        header.put_uint(self.last_number, 6);
        header.put_uint(self.history.server_time(batch.sent) + lifetime, 6);
        header.put_u32(self.max_lease.as_millis() as u32);
        header.put_u32(self.grace.as_millis() as u32);
        header.put_u16(options);
        header.put_u32(self.term.map_or(0, |term| term.wrapping_add(1)));
        header.put_u8(self.replicas);
        header.put_uint(wall_time.as_micros() as u64, 7);
        self.history.encode(&mut header, batch.sent);
        header
    }
}
