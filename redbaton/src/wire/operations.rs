//! A batch's operations, in the runs that `express.lua` reads.

use bytes::BufMut;
use hashbrown::HashMap;

use crate::name::Name;
use crate::ops::{Batch, FullId, Id, Mode, Terms};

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
    full[9..].copy_from_slice(&id.to_be_bytes()[2..]);
    full
}

/// Appends the operations to `bytes`. Also returns the names that they refer to by index.
pub(super) fn encode(
    bytes: Vec<u8>,
    client: u64,
    batch: &Batch,
    polls: bool,
) -> (Vec<u8>, Vec<&[u8]>) {
    let mut runs = Runs {
        bytes,
        client,
        names: Vec::with_capacity(batch.len()),
        indices: HashMap::with_capacity(batch.len()),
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
        runs.push(Verb::Call, *id, &call.name, |args| args.put_slice(&call.body));
    }
    (runs.bytes, runs.names)
}

struct Runs<'a> {
    bytes: Vec<u8>,
    client: u64,
    names: Vec<&'a [u8]>,
    indices: HashMap<&'a [u8], u8>,
    last: Option<Run>,
    args: Vec<u8>,
}

struct Run {
    verb: Verb,
    id_start: Id,
    count: u16,
    /// In `Runs::bytes`, right after the count.
    args: std::ops::Range<usize>,
}

impl<'a> Runs<'a> {
    fn push(&mut self, verb: Verb, id: Id, name: &'a Name, write_args: impl FnOnce(&mut Vec<u8>)) {
        let Self { bytes, client, names, indices, last, args } = self;
        args.clear();
        write_args(args);
        last.take_if(|run| {
            (run.verb, run.id_start) != (verb, id >> 8) || bytes[run.args.clone()] != args[..]
        });
        let run = last.get_or_insert_with(|| {
            bytes.put_u8(verb as u8);
            bytes.put_slice(&full_id(*client, id)[..14]);
            bytes.put_u16(args.len() as u16);
            bytes.put_u16(0);
            bytes.put_slice(args);
            Run { verb, id_start: id >> 8, count: 0, args: bytes.len() - args.len()..bytes.len() }
        });
        run.count += 1;
        bytes[run.args.start - 2..run.args.start].copy_from_slice(&run.count.to_be_bytes());

        const { assert!(Batch::LARGEST <= 256, "an index is one byte") };
        let index = indices.entry(name.as_bytes()).or_insert_with(|| {
            names.push(name.as_bytes());
            (names.len() - 1) as u8
        });
        bytes.extend_from_slice(&[*index, id as u8]);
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
