//! What a client has seen of one bucket. Each batch carries it, so that the script can notice a step
//! of the server's clock, or an old copy of the data.

use std::time::Duration;

use bytes::BufMut;

use super::reply::Reply;
use crate::clock::Time;

/// Later than any time that the script knows.
const UNKNOWN: u64 = (1 << 48) - 1;

pub(super) struct History {
    max_lease: Duration,
    grace: Duration,
    last: Option<Seen>,
}

#[derive(Clone, Copy)]
struct Seen {
    at: Time,
    offset: Offset,
    /// The server's time since when replies have come at least once a lease.
    watched_since: u64,
    token_time: u64,
    token: u64,
    epoch: u64,
    grace_ends: Time,
}

/// Lower bounds, in microseconds, on how far the server's clock is ahead of ours.
#[derive(Clone, Copy)]
struct Offset {
    current: i64,
    /// Held for a whole grace, so every lease and grace from before a step forward has ended.
    lasting: i64,
    /// What `lasting` will become, and since when that has held.
    rising: Option<(i64, Time)>,
}

impl History {
    pub(super) fn new(max_lease: Duration, grace: Duration) -> Self {
        Self { max_lease, grace, last: None }
    }

    /// Takes in the reply to a batch that left no earlier than `sent`.
    pub(super) fn record(&mut self, reply: &Reply, sent: Time, now: Time) {
        let server_us = reply.server_time as i64 * 1000;
        let (least, most) = (server_us - micros(now), server_us + 1000 - micros(sent));
        let mut seen = Seen {
            at: now,
            offset: Offset { current: least, lasting: least, rising: None },
            watched_since: reply.server_time,
            token_time: reply.token_time,
            token: reply.first_token,
            epoch: reply.report.epoch,
            grace_ends: now + reply.report.grace_left,
        };
        if let Some(last) = self.last {
            seen.offset = last.offset.at(now, self.grace).measured(least, most, now);
            if now - last.at <= self.max_lease {
                seen.watched_since = seen.watched_since.min(last.watched_since);
            }
            if seen.epoch == last.epoch {
                seen.grace_ends = seen.grace_ends.min(last.grace_ends);
            }
        }
        self.last = Some(seen);
    }

    /// The server's time in milliseconds, or zero before the first reply.
    pub(super) fn server_time(&self, now: Time) -> u64 {
        self.last.map_or(0, |last| millis(last.offset.current, now))
    }

    /// Writes, for a batch that leaves at `now`:
    ///
    /// - the earliest that the server's time can be, had its clock not been stepped;
    /// - since when the client has been watching that clock;
    /// - where tokens are by now at half speed, which lets a clock that was stepped back catch up;
    /// - the last token and epoch, which no later state of the bucket is below;
    /// - the most that can be left of that epoch's grace.
    pub(super) fn encode(&self, header: &mut Vec<u8>, now: Time) {
        let Some(last) = self.last else {
            header.put_uint(UNKNOWN, 6);
            header.put_uint(UNKNOWN, 6);
            return header.put_bytes(0, 7 + 7 + 7 + 4);
        };
        let idle = now - last.at;
        header.put_uint(millis(last.offset.at(now, self.grace).lasting, now), 6);
        header.put_uint(if idle <= self.max_lease { last.watched_since } else { UNKNOWN }, 6);
        header.put_uint(last.token_time + (idle / 2).as_micros() as u64, 7);
        header.put_uint(last.token, 7);
        header.put_uint(last.epoch, 7);
        header.put_u32((last.grace_ends - now).as_micros().div_ceil(1000) as u32);
    }
}

impl Offset {
    fn at(mut self, now: Time, grace: Duration) -> Self {
        if let Some((risen, _)) = self.rising.take_if(|(_, since)| *since + grace <= now) {
            self.lasting = risen;
        }
        self
    }

    /// A slow reply widens the range from `least` to `most`, and so changes nothing.
    fn measured(self, least: i64, most: i64, now: Time) -> Self {
        let current = if self.current > most { least } else { self.current.max(least) };
        let (lowest, since) = self.rising.unwrap_or((current, now));
        let rising = (current > self.lasting).then_some((lowest.min(current), since));
        Self { current, lasting: self.lasting.min(current), rising }
    }
}

fn micros(time: Time) -> i64 {
    (time - Time::START).as_micros() as i64
}

fn millis(offset: i64, now: Time) -> u64 {
    (offset + micros(now)).max(0) as u64 / 1000
}
