//! Pauses that give other processes a chance.
//!
//! These formats have no queue. A client that released and took a lock again in one breath would
//! never lose the race for it.

use std::time::Duration;

use hashbrown::HashMap;

use crate::clock::Time;
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Id, Release};

/// Long enough for a subscriber to hear of the release and ask.
const PAUSE: Duration = Duration::from_millis(3);
/// Longer than the usual interval of those who poll.
const LONGEST_PAUSE: Duration = Duration::from_millis(110);
/// How long a client goes on after a pause before it owes another.
const STREAK: Duration = Duration::from_millis(20);
const FORGOTTEN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Courtesy {
    pauses: HashMap<Name, Pause>,
    purge_at: Time,
}

struct Pause {
    length: Duration,
    /// The ticket whose release it follows, until that is confirmed.
    follows: Option<Id>,
    until: Time,
    /// Tickets after this one came too late to have an advantage.
    newest: Id,
}

impl Courtesy {
    pub(super) fn releasing(&mut self, release: &Release, now: Time) {
        let terms = &release.terms;
        let shares = terms.format == Format::RwLock && terms.weight == 1;
        if !release.used || shares || terms.format == Format::FairLock {
            return;
        }
        if self.purge_at <= now {
            self.pauses.retain(|_, pause| now < pause.until + FORGOTTEN);
            self.pauses.shrink_to(self.pauses.len() * 2);
            self.purge_at = now + FORGOTTEN;
        }
        let streak = self.pauses.get(&terms.name).map_or(STREAK, |pause| now - pause.until);
        if streak >= STREAK {
            let length = match terms.format {
                Format::Plain(_) => (streak / 3).min(LONGEST_PAUSE),
                _ => PAUSE,
            };
            let until = now + LONGEST_PAUSE;
            let pause = Pause { length, follows: Some(release.id), until, newest: Id::MAX };
            self.pauses.insert(terms.name.clone(), pause);
        }
    }

    /// Starts the pause, for tickets up to `newest`.
    pub(super) fn released(&mut self, release: &Release, newest: Id, now: Time) {
        if let Some(pause) = self.pauses.get_mut(&release.terms.name)
            && pause.follows.take_if(|id| *id == release.id).is_some()
        {
            (pause.until, pause.newest) = (now + pause.length, newest);
        }
    }

    /// How long a ticket must wait before it asks.
    pub(super) fn delay(&self, name: &Name, ticket: Id, now: Time) -> Option<Duration> {
        let pause =
            self.pauses.get(name).filter(|pause| now < pause.until && ticket <= pause.newest)?;
        Some(pause.length.min(pause.until - now))
    }
}
