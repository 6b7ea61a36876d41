//! Judges a history.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{Event, Share, Time};

/// What histories held, and what was wrong with them.
#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) violations: Vec<String>,
    pub(crate) grants: u64,
    pub(crate) faults: BTreeMap<String, u64>,
    /// Updates that a store would have lost had it ignored tokens. They show that the faults bite.
    pub(crate) saved_by_tokens: u64,
}

/// The time in which a guard was held and had promised to be valid.
#[derive(Debug)]
struct Span<'a> {
    hold: u64,
    from: Time,
    until: Time,
    token: u64,
    share: &'a Share,
}

pub(crate) fn check(history: &[Event]) -> Verdict {
    let (mut verdict, mut spans) = (Verdict::default(), BTreeMap::new());
    let mut stores = BTreeMap::<&str, Store>::new();
    for event in history {
        match *event {
            Event::Granted { hold, at, until, token, ref share } => {
                spans.insert(hold, Span { hold, from: at, until, token, share });
                verdict.grants += u64::from(token > 0);
                if token > 0 && share.weight == share.capacity {
                    stores.entry(&share.name).or_default().read(hold, token);
                }
            }
            Event::Promised { hold, until } => {
                spans.entry(hold).and_modify(|span| span.until = span.until.max(until));
            }
            Event::Released { hold, at } => {
                let span = spans.get_mut(&hold).expect("a release follows its grant");
                span.until = span.until.min(at);
                stores.entry(&span.share.name).or_default().write(span, &mut verdict);
            }
            Event::Fault { ref name, .. } => *verdict.faults.entry(name.clone()).or_default() += 1,
            Event::Harmed { .. } => {}
            Event::Wrong(ref what) => verdict.violations.push(what.clone()),
        }
    }
    let mut spans: Vec<_> = spans.into_values().filter(|span| span.from < span.until).collect();
    spans.sort_by_key(|span| (&span.share.name, span.from));
    for lock in spans.chunk_by(|a, b| a.share.name == b.share.name) {
        verdict.violations.extend(overlap(lock).into_iter().chain(fallen_token(lock)));
    }
    verdict
}

fn overlap(spans: &[Span]) -> Option<String> {
    let mut valid = Vec::<&Span>::new();
    spans.iter().find_map(|span| {
        valid.retain(|other| span.from < other.until);
        valid.push(span);
        let weight: u64 = valid.iter().map(|span| span.share.weight).sum();
        (weight > span.share.capacity).then(|| format!("guards overlap: {valid:?}"))
    })
}

fn fallen_token(spans: &[Span]) -> Option<String> {
    let mut highest_by_weight = BTreeMap::<u64, &Span>::new();
    spans.iter().filter(|span| span.token > 0).find_map(|span| {
        let Share { weight, capacity, .. } = *span.share;
        let mut conflicting = highest_by_weight.range(capacity - weight + 1..);
        if let Some((_, earlier)) = conflicting.find(|(_, earlier)| earlier.token >= span.token) {
            return Some(format!("a token did not rise: {earlier:?}, then {span:?}"));
        }
        let highest = highest_by_weight.entry(weight).or_insert(span);
        if highest.token < span.token {
            *highest = span;
        }
        None
    })
}

/// A counter that every sole holder reads at its grant and writes at its release, valid or not.
/// The order of the history is the order in which it sees them.
#[derive(Default)]
struct Store {
    fence: u64,
    fenced: u64,
    unfenced: u64,
    reads: BTreeMap<u64, (u64, u64)>,
}

impl Store {
    fn read(&mut self, hold: u64, token: u64) {
        self.fence = self.fence.max(token);
        self.reads.insert(hold, (self.fenced, self.unfenced));
    }

    fn write(&mut self, span: &Span, verdict: &mut Verdict) {
        let Some((fenced, unfenced)) = self.reads.remove(&span.hold) else { return };
        verdict.saved_by_tokens += u64::from(unfenced != self.unfenced);
        self.unfenced += 1;
        if span.token >= self.fence {
            if fenced != self.fenced {
                verdict.violations.push(format!("a fenced store lost an update to {span:?}"));
            }
            self.fenced += 1;
        }
    }
}

impl Verdict {
    pub(crate) fn add(&mut self, other: Self) {
        self.violations.extend(other.violations);
        self.grants += other.grants;
        self.saved_by_tokens += other.saved_by_tokens;
        for (name, count) in other.faults {
            *self.faults.entry(name).or_default() += count;
        }
    }

    pub(crate) fn fault_count(&self) -> u64 {
        self.faults.values().sum()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { violations, grants, saved_by_tokens, .. } = self;
        write!(
            f,
            "{} violations, {} faults, {grants} grants, {saved_by_tokens} updates saved by tokens",
            violations.len(),
            self.fault_count(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(hold: u64, at: Time, token: u64, weight: u64) -> Event {
        let share = Share { name: "lock".to_owned(), weight, capacity: 2 };
        Event::Granted { hold, at, until: at + 10, token, share }
    }

    #[track_caller]
    fn assert_finds(history: &[Event], expected: &[&str]) {
        let found = check(history).violations;
        assert_eq!(found.len(), expected.len(), "{found:?}");
        assert!(found.iter().zip(expected).all(|(found, words)| found.contains(words)));
    }

    #[test]
    fn a_promise_binds_until_it_ends_or_the_guard_is_released() {
        let (first, second) = (granted(1, 0, 1, 2), granted(2, 10, 2, 1));
        assert_finds(&[first.clone(), second.clone()], &[]);
        let mut history = vec![first, second, Event::Promised { hold: 1, until: 11 }];
        assert_finds(&history, &["overlap"]);
        history.push(Event::Released { hold: 1, at: 9 });
        assert_finds(&history, &[]);
    }

    #[test]
    fn only_conflicting_grants_need_rising_tokens() {
        assert_finds(&[granted(1, 0, 5, 1), granted(2, 1, 4, 1)], &[]);
        assert_finds(&[granted(1, 0, 5, 1), granted(2, 20, 5, 2)], &["did not rise"]);
    }

    #[test]
    fn a_late_write_is_harmless_unless_its_token_was_given_twice() {
        let history = |token| {
            let [first, second] = [1, 2].map(|hold| Event::Released { hold, at: 25 });
            [granted(1, 0, 5, 2), granted(2, 20, token, 2), second, first]
        };
        assert_finds(&history(6), &[]);
        assert_eq!(check(&history(6)).saved_by_tokens, 1);
        assert_finds(&history(5), &["lost an update", "did not rise"]);
    }
}
