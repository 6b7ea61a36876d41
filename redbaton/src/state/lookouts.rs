//! Who looks for a holder's expiry, which nothing announces.
//!
//! Were each waiter to look whenever the holder might expire, a holder with a short lease would set
//! this client's rate of requests. So one waiter looks for each name, and the looks are spread out.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashMap;

use crate::clock::Time;
use crate::name::Name;
use crate::ops::Id;

/// Keeps all names together to a thousand looks a second.
const SPACING: Duration = Duration::from_millis(1);

/// By name, the waiters that were told to look before their next renewal. The first does.
#[derive(Default)]
pub(super) struct Lookouts(HashMap<Name, BTreeSet<Id>>);

impl Lookouts {
    /// Returns which ticket is to look, and when, for one that was told to at `at`.
    pub(super) fn assign(&mut self, name: &Name, id: Id, at: Time, now: Time) -> (Id, Time) {
        let waiters = self.0.entry(name.clone()).or_default();
        waiters.insert(id);
        let lookout = waiters.first().copied().unwrap_or(id);
        (lookout, at.max(now + SPACING * self.0.len() as u32))
    }

    /// Call when a ticket no longer waits. Returns the one that takes over from it.
    pub(super) fn remove(&mut self, name: &Name, id: Id) -> Option<Id> {
        let waiters = self.0.get_mut(name)?;
        let was_lookout = waiters.first() == Some(&id);
        waiters.remove(&id);
        let next = waiters.first().copied();
        if next.is_none() {
            self.0.remove(name);
        }
        next.filter(|_| was_lookout)
    }

    pub(super) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }
}
