//! Batches as script calls.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::BufMut;
use redis::{Cmd, RedisWrite};

use super::operations::{self, full_id};
use super::{SCRIPT_DIGEST, bucket};
use crate::clock::Time;
use crate::config::Config;
use crate::ops::Batch;

pub(crate) mod option {
    pub(crate) const INIT: u8 = 1;
    pub(crate) const SHARDED: u8 = 2;
    pub(super) const NO_INFO: u8 = 4;
    pub(super) const NO_TIME: u8 = 8;
    pub(crate) const REDIRECTED: u8 = 16;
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
    inbox_prefix: String,
    max_lease: Duration,
    grace: Duration,
    options: u8,
    last_number: u64,
    /// The server's time in milliseconds, and ours when we heard it.
    server_time: (u64, Time),
}

impl Session {
    pub(crate) fn new(config: &Config, client: u64, bucket: usize, buckets: usize) -> Self {
        let (key, slot) = bucket::locate(&config.namespace, bucket);
        Self {
            // Channels, unlike keys, are shared by all databases.
            inbox_prefix: format!("{key}:inbox:{}:", config.database()),
            key,
            slot,
            layout: bucket::layout(config, buckets),
            client,
            term: None,
            max_lease: config.max_lease,
            grace: config.grace(),
            options: (option::NO_INFO * u8::from(config.without_info))
                | (option::NO_TIME * u8::from(config.without_time)),
            last_number: 0,
            server_time: (0, Time::START),
        }
    }

    pub(crate) fn inbox(&self) -> String {
        format!("{}{:016x}", self.inbox_prefix, self.client)
    }

    pub(crate) fn set_server_time(&mut self, server_time: u64, now: Time) {
        self.server_time = (server_time, now);
    }

    pub(crate) fn encode(&mut self, batch: &Batch, options: u8, polls: bool) -> Cmd {
        self.last_number += 1;
        let header = self.header(batch, options | self.options);
        let (operations, names) = operations::encode(header, self.client, batch, polls);
        let mut command = Cmd::with_capacity(8 + names.len(), 320 + 32 * batch.len());
        command.arg("EVALSHA").arg(&*SCRIPT_DIGEST).arg("1").arg(&self.key);
        command.arg(&operations[..]).arg(&self.layout).arg(&self.inbox_prefix).arg(&IDENTITY[..]);
        for name in names {
            let mut field = command.writer_for_next_arg();
            field.write_all(b"L").and(field.write_all(name)).expect("memory can be written to");
        }
        command
    }

    fn header(&self, batch: &Batch, options: u8) -> Vec<u8> {
        let (server_time, heard_at) = self.server_time;
        let lifetime = (batch.sent - heard_at) + self.max_lease + LATENESS;
        let wall_time = match options & option::NO_TIME {
            0 => Duration::ZERO,
            _ => std::time::UNIX_EPOCH.elapsed().unwrap_or_default(),
        };
        let mut header = Vec::with_capacity(128 + 2 * batch.len());
        header.put_slice(&full_id(self.client, 0)[..9]);
        header.put_uint(self.last_number, 6);
        header.put_uint(server_time + lifetime.as_millis() as u64, 6);
        header.put_u32(self.max_lease.as_millis() as u32);
        header.put_u32(self.grace.as_millis() as u32);
        header.put_u8(options);
        header.put_u32(self.term.map_or(0, |term| term.wrapping_add(1)));
        header.put_uint(wall_time.as_micros() as u64, 7);
        header
    }
}
