//! Judges a history.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{Event, Harm, Run, Share, Time};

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
    /// A resource may check either token, so both must be valid.
    name_token: u64,
    share: &'a Share,
}

pub(crate) fn check(history: &[Event]) -> Verdict {
    let (mut verdict, mut spans) = (Verdict::default(), BTreeMap::new());
    let mut stores = BTreeMap::<&str, Store>::new();
    let harms = Harms::of(history);
    for event in history {
        match *event {
            Event::Granted { hold, at, until, token, ref share } => {
                spans.insert(hold, Span { hold, from: at, until, token, name_token: token, share });
                verdict.grants += u64::from(token > 0);
                if token > 0 && share.weight == share.capacity {
                    stores.entry(&share.name).or_default().read(hold, token);
                }
            }
            Event::NameToken { hold, token } => {
                spans.entry(hold).and_modify(|span| span.name_token = token);
            }
            Event::Promised { hold, until } => {
                spans.entry(hold).and_modify(|span| span.until = span.until.max(until));
            }
            Event::Detached { hold, asked, until } => {
                let span = spans.get_mut(&hold).expect("a hold is granted before it is detached");
                // What the grant itself promised is short enough for a grace to protect.
                let kept = until.min(harms.first(Harm::DataLoss, asked));
                span.until = span.until.max(kept).min(harms.first(Harm::ClockForward, asked));
            }
            Event::Released { hold, at } => {
                let span = spans.get_mut(&hold).expect("a release follows its grant");
                span.until = span.until.min(at);
                stores.entry(&span.share.name).or_default().write(span, &mut verdict);
            }
            Event::Fault { ref name, .. } => *verdict.faults.entry(name.clone()).or_default() += 1,
            Event::Wrong(ref what) => verdict.violations.push(what.clone()),
            _ => {}
        }
    }
    let mut spans: Vec<_> = spans.into_values().filter(|span| span.from < span.until).collect();
    spans.sort_by_key(|span| (&span.share.name, span.from));
    for lock in spans.chunk_by(|a, b| a.share.name == b.share.name) {
        verdict.violations.extend(overlap(lock).into_iter().chain(fallen_token(lock)));
    }
    verdict.violations.extend(repeated_period(history, &harms));
    verdict.violations.extend(early_latch(history));
    verdict
}

/// The spans of time in which faults voided some promises.
struct Harms(Vec<(Harm, Time, Time)>);

impl Harms {
    fn of(history: &[Event]) -> Self {
        let harms = history.iter().filter_map(|event| match *event {
            Event::Harmed { harm, from, until } => Some((harm, from, until)),
            _ => None,
        });
        Self(harms.collect())
    }

    /// The earliest time at which `harm` may have struck something that was written at `since`.
    fn first(&self, harm: Harm, since: Time) -> Time {
        let later = self.0.iter().filter(|(kind, _, until)| *kind == harm && since <= *until);
        later.map(|(_, from, _)| *from).min().unwrap_or(Time::MAX)
    }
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
    let high = |span: &Span| span.token.max(span.name_token);
    let mut highest_by_weight = BTreeMap::<u64, &Span>::new();
    spans.iter().filter(|span| span.token > 0).find_map(|span| {
        let Share { weight, capacity, .. } = *span.share;
        let low = span.token.min(span.name_token);
        let mut conflicting = highest_by_weight.range(capacity - weight + 1..);
        if let Some((_, earlier)) = conflicting.find(|(_, earlier)| high(earlier) >= low) {
            return Some(format!("a token did not rise: {earlier:?}, then {span:?}"));
        }
        let highest = highest_by_weight.entry(weight).or_insert(span);
        if high(highest) < high(span) {
            *highest = span;
        }
        None
    })
}

fn repeated_period(history: &[Event], harms: &Harms) -> Option<String> {
    let runs = history.iter().filter_map(|event| match event {
        Event::Ran(run) => Some(run),
        _ => None,
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|run| (&run.name, run.granted));
    let repeats = |first: &Run, next: &Run| {
        let between = |harm| harms.first(harm, first.asked) < next.granted;
        // Periods follow the server's clock, so after a step nobody knows which one it is.
        let is_excused = between(Harm::ClockForward)
            || between(Harm::ClockBack)
            || (between(Harm::DataLoss) && next.may_have_run);
        first.granted < next.asked && next.granted < first.spent_until && !is_excused
    };
    let pair = runs.windows(2).find(|two| two[0].name == two[1].name && repeats(two[0], two[1]))?;
    Some(format!("a period was granted twice: {pair:?}"))
}

fn early_latch(history: &[Event]) -> Option<String> {
    let mut awaited = BTreeMap::new();
    history.iter().find_map(|event| {
        match *event {
            Event::LatchCreated { latch, count } => drop(awaited.insert(latch, count)),
            Event::Arriving { latch } => *awaited.get_mut(&latch)? -= 1,
            Event::LatchDone { latch } => {
                let missing = awaited.get(&latch).filter(|missing| **missing > 0)?;
                return Some(format!("a latch was done early: {latch} lacked {missing}"));
            }
            _ => {}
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

    fn harmed(harm: Harm, at: Time) -> Event {
        Event::Harmed { harm, from: at, until: at + 1 }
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

    #[test]
    fn both_tokens_of_a_multi_lock_must_rise() {
        let history = |hold, token| {
            [granted(1, 0, 5, 2), granted(2, 20, 8, 2), Event::NameToken { hold, token }]
        };
        assert_finds(&history(1, 7), &[]);
        assert_finds(&history(1, 8), &["did not rise"]);
        assert_finds(&history(2, 5), &["did not rise"]);
    }

    #[test]
    fn a_detached_hold_is_void_only_after_a_loss_of_data_or_a_step_forward() {
        let history = |next, harm, at| {
            let detached = Event::Detached { hold: 1, asked: 2, until: 100 };
            [granted(1, 3, 1, 2), detached, harmed(harm, at), granted(2, next, 2, 2)]
        };
        assert_finds(&history(50, Harm::DataLoss, 5), &[]);
        assert_finds(&history(9, Harm::ClockForward, 5), &[]);
        assert_finds(&history(100, Harm::ClockBack, 5), &[]);
        assert_finds(&history(50, Harm::ClockBack, 5), &["overlap"]);
        // Before the hold, after the second grant, and within the reach of a grace.
        assert_finds(&history(50, Harm::DataLoss, 0), &["overlap"]);
        assert_finds(&history(50, Harm::DataLoss, 60), &["overlap"]);
        assert_finds(&history(9, Harm::DataLoss, 5), &["overlap"]);
    }

    #[test]
    fn a_period_is_repeated_only_after_a_loss_of_data_and_with_a_warning() {
        let ran = |asked, may_have_run| {
            let (name, granted) = ("job".to_owned(), asked + 1);
            Event::Ran(Run { name, asked, granted, spent_until: 100, may_have_run })
        };
        let (first, loss) = (|| ran(10, false), |at| harmed(Harm::DataLoss, at));
        assert_finds(&[first(), ran(100, false)], &[]);
        assert_finds(&[first(), loss(20), ran(50, true)], &[]);
        assert_finds(&[first(), harmed(Harm::ClockForward, 20), ran(50, false)], &[]);
        assert_finds(&[first(), loss(20), ran(50, false)], &["granted twice"]);
        assert_finds(&[first(), ran(50, true)], &["granted twice"]);
        assert_finds(&[loss(0), first(), ran(50, true)], &["granted twice"]);
    }

    #[test]
    fn a_latch_is_done_only_by_the_arrivals_of_its_current_round() {
        let created = || Event::LatchCreated { latch: 1, count: 2 };
        let (arriving, done) = (|| Event::Arriving { latch: 1 }, || Event::LatchDone { latch: 1 });
        let mut history = vec![created(), arriving(), arriving(), done()];
        assert_finds(&history, &[]);
        history.extend([created(), arriving(), done()]);
        assert_finds(&history, &["done early"]);
    }
}
