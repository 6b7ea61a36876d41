//! A batch's operations, in the runs that `express.lua` reads.

use std::ops::Range;

use bytes::BufMut;
use hashbrown::HashMap;

use crate::name::Name;
use crate::ops::{Batch, FullId, Id, Mode, Terms, native_id, serial_and_checksum};

pub(super) mod flag {
    pub(in crate::wire) const TRY: u8 = 1;
    pub(in crate::wire) const PERIODIC: u8 = 2;
    pub(in crate::wire) const OBSERVER: u8 = 4;
    pub(in crate::wire) const POLLS: u8 = 8;
    pub(in crate::wire) const DETACHED: u8 = 16;
    pub(in crate::wire) const REVOKED: u8 = 32;
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Renew = 1,
    Release = 2,
    Acquire = 3,
    Call = 4,
}

pub(crate) fn full_id(client: u64, id: Id) -> FullId {
    let mut full = [b'T'; 15];
    full[1..9].copy_from_slice(&client.to_be_bytes());
    full[9..].copy_from_slice(&id.to_be_bytes()[..6]);
    full
}

/// Appends the names' checksums and the operations to `header`. Also returns the names.
pub(super) fn encode(
    header: Vec<u8>,
    client: u64,
    batch: &Batch,
    polls: bool,
) -> (Vec<u8>, Vec<&[u8]>) {
    let mut runs = Runs {
        client,
        head: header,
        names: Vec::with_capacity(batch.len()),
        slots: HashMap::with_capacity(batch.len()),
        bytes: Vec::with_capacity(128),
        last: None,
        // Comparing a vector that has no memory yet is slow, though it is empty.
        args: Vec::with_capacity(64),
    };
    for renewal in &batch.renewals {
        runs.push(Verb::Renew, renewal.id, &renewal.terms.name, |args| {
            args.put_u32(renewal.weight);
            args.put_uint(renewal.token.unwrap_or(0), 7);
            args.put_u8(polls.into());
        });
    }
    for release in &batch.releases {
        // A period is not spent by a run that never began.
        let refund = !release.used && matches!(release.terms.mode, Mode::Periodic(_));
        runs.push(Verb::Release, release.id, &release.terms.name, |args| {
            args.extend(refund.then_some(0))
        });
    }
    for acquire in &batch.acquires {
        let terms = &acquire.terms;
        runs.push(Verb::Acquire, acquire.id, &terms.name, |args| put_terms(args, terms, polls));
    }
    for (id, call) in &batch.calls {
        runs.push(Verb::Call, native_id(*id, call.name.checksum()), &call.name, |args| {
            args.put_slice(&call.body)
        });
    }
    runs.head.append(&mut runs.bytes);
    (runs.head, runs.names)
}

struct Runs<'a> {
    client: u64,
    /// The header, and then a checksum for each name.
    head: Vec<u8>,
    names: Vec<&'a [u8]>,
    slots: HashMap<&'a [u8], usize>,
    bytes: Vec<u8>,
    last: Option<Run>,
    args: Vec<u8>,
}

struct Run {
    verb: Verb,
    serial: u64,
    slots: Range<usize>,
    /// Offsets in `Runs::bytes`.
    count_at: usize,
    args_at: usize,
}

impl<'a> Runs<'a> {
    fn push(&mut self, verb: Verb, id: Id, name: &'a Name, write_args: impl FnOnce(&mut Vec<u8>)) {
        let Self { client, head, names, slots, bytes, last, args } = self;
        let (serial, checksum) = serial_and_checksum(id);
        let slot = *slots.entry(name.as_bytes()).or_insert_with(|| {
            head.put_u16(checksum);
            names.push(name.as_bytes());
            names.len() - 1
        });
        args.clear();
        write_args(args);

        last.take_if(|run| {
            (run.verb, run.serial, run.slots.end) != (verb, serial, slot)
                || bytes[run.args_at..] != args[..]
        });
        let run = last.get_or_insert_with(|| {
            const { assert!(Batch::LARGEST <= 256, "a slot is one byte") };
            bytes.put_u8(verb as u8);
            bytes.put_slice(&full_id(*client, id));
            bytes.put_u8(slot as u8);
            let count_at = bytes.len();
            bytes.put_u16(0);
            bytes.put_u16(args.len() as u16);
            bytes.put_slice(args);
            Run { verb, serial, slots: slot..slot, count_at, args_at: bytes.len() - args.len() }
        });
        run.slots.end += 1;
        bytes[run.count_at..][..2].copy_from_slice(&(run.slots.len() as u16).to_be_bytes());
    }
}

fn put_terms(args: &mut Vec<u8>, terms: &Terms, polls: bool) {
    let flags = match terms.mode {
        Mode::Turn | Mode::Alone => 0,
        Mode::Try => flag::TRY,
        Mode::Periodic(_) => flag::TRY | flag::PERIODIC,
        Mode::Observe(_) => flag::OBSERVER,
    };
    args.put_slice(&[terms.kind as u8, flags | (flag::POLLS * u8::from(polls))]);
    args.put_u32(terms.limit);
    args.put_u32(terms.weight);
    // Just under the lease, so that a dead holder's successor is running within it. Holders
    // trust less still.
    args.put_u32((terms.lease - terms.lease / 100).as_millis() as u32);
    let (period, label) = (&mut [0; 8], terms.label.as_deref().unwrap_or_default().as_bytes());
    let condition: &[u8] = match &terms.mode {
        Mode::Periodic(millis) => {
            *period = millis.to_be_bytes();
            &period[2..]
        }
        Mode::Observe(seen) => seen,
        _ => &[],
    };
    args.put_u16((condition.len() + label.len()) as u16);
    args.put_slice(condition);
    args.put_slice(label);
}
