//! Batches as script calls.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::BufMut;
use redis::Cmd;

use super::{SCRIPT_DIGEST, bucket};
use crate::clock::Time;
use crate::config::Config;
use crate::ops::{Batch, FullId, Id, Mode, Terms};

pub(crate) mod option {
    pub(crate) const INIT: u8 = 1;
    pub(crate) const SHARDED: u8 = 2;
    pub(super) const NO_INFO: u8 = 4;
    pub(super) const NO_TIME: u8 = 8;
    pub(crate) const REDIRECTED: u8 = 16;
}

pub(super) mod flag {
    pub(in crate::wire) const TRY: u8 = 1;
    pub(in crate::wire) const PERIODIC: u8 = 2;
    pub(in crate::wire) const OBSERVER: u8 = 4;
    pub(in crate::wire) const POLLS: u8 = 8;
    pub(in crate::wire) const DETACHED: u8 = 16;
    pub(in crate::wire) const REVOKED: u8 = 32;
}

/// How long after its lease a batch may still arrive. It outlasts every resend of a call.
const LATENESS: Duration = Duration::from_secs(10);

/// The pid, the length of the host's name, and that name.
static IDENTITY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let host = gethostname::gethostname();
    let host = &host.as_encoded_bytes()[..host.len().min(255)];
    [&std::process::id().to_be_bytes()[..], &[host.len() as u8], host].concat()
});

pub(crate) fn full_id(client: u64, id: Id) -> FullId {
    let mut full = [b'T'; 15];
    full[1..9].copy_from_slice(&client.to_be_bytes());
    full[9..].copy_from_slice(&id.to_be_bytes()[2..]);
    full
}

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
    scratch: Vec<u8>,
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
            scratch: Vec::new(),
        }
    }

    pub(crate) fn inbox(&self) -> String {
        format!("{}{:016x}", self.inbox_prefix, self.client)
    }

    pub(crate) fn set_server_time(&mut self, server_time: u64, now: Time) {
        self.server_time = (server_time, now);
    }

    pub(crate) fn encode(&mut self, batch: &Batch, options: u8, polls: bool) -> Cmd {
        let mut command = Cmd::with_capacity(8 + 2 * batch.len(), 320 + 64 * batch.len());
        command.arg("EVALSHA").arg(&*SCRIPT_DIGEST).arg("1").arg(&self.key);
        self.last_number += 1;
        let header = self.header(batch, options | self.options);
        command.arg(&header[..]).arg(&self.layout).arg(&self.inbox_prefix).arg(&IDENTITY[..]);

        let (client, scratch) = (self.client, &mut self.scratch);
        let mut push = |write: &dyn Fn(&mut Vec<u8>)| {
            scratch.clear();
            write(scratch);
            command.arg(&scratch[..]);
        };
        for name in batch.names() {
            push(&|field| {
                field.put_u8(b'L');
                field.put_slice(name.as_bytes());
            });
        }
        let mut push = |id: Id, write: &dyn Fn(&mut Vec<u8>)| {
            push(&|body| {
                body.put_slice(&full_id(client, id));
                write(body);
            });
        };
        for renewal in &batch.renewals {
            push(renewal.id, &|body| {
                body.put_u32(renewal.weight);
                body.put_uint(renewal.token.unwrap_or(0), 7);
                body.put_u8(polls.into());
            });
        }
        for release in &batch.releases {
            // A period is not spent by a run that never began.
            let refund = !release.used && matches!(release.terms.mode, Mode::Periodic(_));
            push(release.id, &|body| body.put_bytes(0, refund.into()));
        }
        for acquire in &batch.acquires {
            push(acquire.id, &|body| put_terms(body, &acquire.terms, polls));
        }
        for (id, call) in &batch.calls {
            push(*id, &|body| body.put_slice(&call.body));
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
        let mut header = Vec::with_capacity(52);
        header.put_slice(&full_id(self.client, 0)[..9]);
        header.put_uint(self.last_number, 6);
        header.put_uint(server_time + lifetime.as_millis() as u64, 6);
        header.put_u32(self.max_lease.as_millis() as u32);
        header.put_u32(self.grace.as_millis() as u32);
        header.put_u8(options);
        header.put_u32(self.term.map_or(0, |term| term.wrapping_add(1)));
        header.put_uint(wall_time.as_micros() as u64, 7);
        for count in [batch.renewals.len(), batch.releases.len(), batch.acquires.len()] {
            header.put_u16(count as u16);
        }
        header
    }
}

fn put_terms(body: &mut Vec<u8>, terms: &Terms, polls: bool) {
    let flags = match terms.mode {
        Mode::Turn | Mode::Alone => 0,
        Mode::Try => flag::TRY,
        Mode::Periodic(_) => flag::TRY | flag::PERIODIC,
        Mode::Observe(_) => flag::OBSERVER,
    };
    body.put_slice(&[terms.kind as u8, flags | (flag::POLLS * u8::from(polls))]);
    body.put_u32(terms.limit);
    body.put_u32(terms.weight);
    // Just under the lease, so that a dead holder's successor is running within it. Holders
    // trust less still.
    body.put_u32((terms.lease - terms.lease / 100).as_millis() as u32);
    let (period, label) = (&mut [0; 8], terms.label.as_deref().unwrap_or_default().as_bytes());
    let condition: &[u8] = match &terms.mode {
        Mode::Periodic(millis) => {
            *period = millis.to_be_bytes();
            &period[2..]
        }
        Mode::Observe(seen) => seen,
        _ => &[],
    };
    body.put_u16((condition.len() + label.len()) as u16);
    body.put_slice(condition);
    body.put_slice(label);
}
