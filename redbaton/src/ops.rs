//! What the client asks of a server and what it hears back, whatever the format on the wire.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::clock::Time;
use crate::error::Error;
use crate::format::Format;
use crate::name::Name;

/// Names a ticket, a claim or a call within one client's bucket, and is never reused. Ids rise,
/// except that those of native tickets rise only among tickets for the same name.
pub(crate) type Id = u64;

/// A client and a serial number, which name a native ticket within its lock.
pub(crate) type FullId = [u8; 15];

/// A native ticket's id. Tickets for different names can share a serial number, and so a record.
pub(crate) fn native_id(serial: u64, checksum: u16) -> Id {
    serial << 16 | u64::from(checksum)
}

pub(crate) fn serial_and_checksum(id: Id) -> (u64, u16) {
    (id >> 16, id as u16)
}

/// The capacity of a lock: a reader takes one, a writer or a mutex all of it.
pub(crate) const EXCLUSIVE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Lock = 1,
    Semaphore = 2,
    Election = 3,
    Latch = 4,
}

impl Kind {
    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Lock => "a lock",
            Self::Semaphore => "a semaphore",
            Self::Election => "an election",
            Self::Latch => "a latch",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Waits, sharing a ticket with this client's other waiters on the same terms.
    Turn,
    /// Waits with a ticket of its own.
    Alone,
    /// Does not wait.
    Try,
    /// A try that succeeds once in each period of this many milliseconds.
    Periodic(u64),
    /// Is never granted, and ends when the lock's latest holder is no longer this one.
    Observe(FullId),
}

impl Mode {
    pub(crate) fn is_try(self) -> bool {
        matches!(self, Self::Try | Self::Periodic(_))
    }
}

/// What a ticket asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) name: Name,
    pub(crate) format: Format,
    pub(crate) kind: Kind,
    pub(crate) mode: Mode,
    pub(crate) limit: u32,
    pub(crate) weight: u32,
    pub(crate) lease: Duration,
    pub(crate) label: Option<Arc<str>>,
}

impl Terms {
    pub(crate) fn leave_turns(&mut self) {
        if self.mode == Mode::Turn {
            self.mode = Mode::Alone;
        }
    }
}

/// Leaves out what is the same for all terms that take turns, which are the only ones hashed.
impl Hash for Terms {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.name.as_bytes());
        hasher.write_u64(self.lease.as_millis() as u64);
        if self.label.is_some() || self.format != Format::Native {
            (&self.label, &self.format).hash(hasher);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Acquire {
    pub(crate) id: Id,
    pub(crate) terms: Arc<Terms>,
}

#[derive(Debug)]
pub(crate) struct Renewal {
    pub(crate) id: Id,
    pub(crate) terms: Arc<Terms>,
    /// Lower than the terms say after a downgrade.
    pub(crate) weight: u32,
    /// Its token, if the client knows that it is granted.
    pub(crate) token: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct Release {
    pub(crate) id: Id,
    pub(crate) terms: Arc<Terms>,
    /// Whether a guard was ever made of the ticket.
    pub(crate) used: bool,
    /// The claim that awaits the confirmation.
    pub(crate) claim: Option<Id>,
    /// When the ticket has expired by itself.
    pub(crate) moot_at: Time,
}

/// An operation without a ticket, already encoded.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) name: Name,
    pub(crate) body: Vec<u8>,
    /// What to send instead, if the server keeps saying that it is cleaning up.
    pub(crate) fallback: Option<Arc<Call>>,
}

/// Operations that travel together. The server runs them in the order of these fields.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) renewals: Vec<Renewal>,
    pub(crate) releases: Vec<Release>,
    pub(crate) acquires: Vec<Acquire>,
    pub(crate) calls: Vec<(Id, Arc<Call>)>,
    /// No later than the moment that it leaves, since leases are counted from here.
    pub(crate) sent: Time,
}

impl Batch {
    /// Keeps one script from holding the server for more than a few milliseconds.
    pub(crate) const LARGEST: usize = 256;
    /// With two in flight, the client fills one batch while the server runs the other.
    pub(crate) const USUALLY_IN_FLIGHT: usize = 2;
    /// Full batches do not wait for a reply, or a long round trip would limit the renewals.
    pub(crate) const MOST_IN_FLIGHT: usize = 16;

    pub(crate) fn len(&self) -> usize {
        self.renewals.len() + self.releases.len() + self.acquires.len() + self.calls.len()
    }

    /// The name of each operation, in order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        (self.renewals.iter().map(|renewal| &renewal.terms.name))
            .chain(self.releases.iter().map(|release| &release.terms.name))
            .chain(self.acquires.iter().map(|acquire| &acquire.terms.name))
            .chain(self.calls.iter().map(|(_, call)| &call.name))
    }

    /// The renewals and acquires, in the order of their outcomes.
    pub(crate) fn asks(&self) -> impl Iterator<Item = Ask<'_>> {
        self.renewals.iter().map(Renewal::ask).chain(self.acquires.iter().map(Acquire::ask))
    }

    /// Moves the renewals and acquires that are `chosen` into a batch of their own.
    pub(crate) fn extract(&mut self, chosen: impl Fn(Ask<'_>) -> bool) -> Self {
        Self {
            renewals: self.renewals.extract_if(.., |renewal| chosen(renewal.ask())).collect(),
            acquires: self.acquires.extract_if(.., |acquire| chosen(acquire.ask())).collect(),
            sent: self.sent,
            ..Self::default()
        }
    }

    pub(crate) fn split<K: Ord>(self, key_of: impl Fn(&Name) -> K) -> BTreeMap<K, Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for renewal in self.renewals {
            parts.entry(key_of(&renewal.terms.name)).or_default().renewals.push(renewal);
        }
        for release in self.releases {
            parts.entry(key_of(&release.terms.name)).or_default().releases.push(release);
        }
        for acquire in self.acquires {
            parts.entry(key_of(&acquire.terms.name)).or_default().acquires.push(acquire);
        }
        for call in self.calls {
            parts.entry(key_of(&call.1.name)).or_default().calls.push(call);
        }
        parts.values_mut().for_each(|part| part.sent = self.sent);
        parts
    }
}

/// A renewal or an acquire: a ticket asking how it stands.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) id: Id,
    pub(crate) terms: &'a Terms,
    /// The client knew of a grant when it asked.
    pub(crate) granted: bool,
}

impl Renewal {
    fn ask(&self) -> Ask<'_> {
        Ask { id: self.id, terms: &self.terms, granted: self.token.is_some() }
    }
}

impl Acquire {
    fn ask(&self) -> Ask<'_> {
        Ask { id: self.id, terms: &self.terms, granted: false }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// The ticket is granted, with `tokens` tokens from `token` up.
    Held {
        token: u64,
        tokens: u8,
    },
    /// The ticket is queued, and should ask again within this time.
    Waiting(Duration),
    /// A notice that a waiter should ask again within this time.
    Look(Duration),
    /// The server has no such ticket.
    Gone,
    Revoked,
    /// The server kept no ticket.
    Refused(Error),
    /// The attempt is over, but the server may have kept something of it.
    Failed(Error),
    /// The server kept no ticket and has no answer yet, so the request is to be sent again.
    Again(Wait),
    Answer(Answer),
}

/// What the server is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// It is removing the dead, a bounded number in each call.
    Cleanup,
    Replicas,
}

/// The result of a call, which only its caller can read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Answer {
    pub(crate) number: u64,
    pub(crate) text: Bytes,
}

/// A reply to a batch, or a push.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// Changes whenever the server may have forgotten something.
    pub(crate) epoch: u64,
    pub(crate) grace_left: Duration,
    /// The server has long work under way, which only further batches move on.
    pub(crate) unfinished: bool,
    /// No push will come, so every waiter has to ask for itself.
    pub(crate) polls: bool,
    /// One for each renewal, acquire and call of the batch, in order.
    pub(crate) outcomes: Vec<Outcome>,
    /// News of tickets that did not ask.
    pub(crate) notices: Vec<(Id, Outcome)>,
}
