//! What redbaton aims for, and the table that sets each measured ratio against its target.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::Bench;
use crate::comparison::{Entry, fastest};
use crate::contender::Contender;
use crate::primitive::Primitive::DroppedMutex;
use crate::results::Record;
use crate::table::Table;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// At least this multiple of the rival's rate.
    Rate(f64, Rival),
    /// The same, for guards that are dropped.
    DropRate(f64, Rival),
    /// At most this part of the rival's.
    P99Wait(f64, Rival),
    WorstWait(f64, Rival),
    /// The most served task has at most this multiple of the least served one's cycles.
    Evenness(f64),
}

#[derive(Clone, Copy)]
pub(crate) enum Rival {
    /// The peer with the highest median rate in this row.
    BestPeer,
    Only(Contender),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) row: String,
    pub(crate) figure: String,
    pub(crate) ratio: Option<f64>,
    pub(crate) bound: Bound,
}

impl Target {
    pub(crate) fn judge(self, row: &str, ours: Contender, entries: &[Entry]) -> Verdict {
        let find = |contender| entries.iter().find(|entry| entry.contender == contender);
        let against = |name, ours, rival, figure: fn(&Entry) -> f64| {
            let (rival, label) = match rival {
                Rival::Only(contender) => (find(contender), contender.label().to_owned()),
                Rival::BestPeer => {
                    let best = fastest(entries, Contender::is_peer);
                    let label = best.map_or("none", |entry| entry.contender.label());
                    (best, format!("best peer ({label})"))
                }
            };
            let ratio = find(ours).zip(rival).map(|(ours, rival)| figure(ours) / figure(rival));
            (format!("{name} / {label}"), ratio)
        };
        let rate = |entry: &Entry| entry.rate().median;
        let p99 = |entry: &Entry| entry.spread(|it| it.p99_wait).median;
        let worst = |entry: &Entry| entry.spread(|it| it.worst_wait).max;
        let evenness = |entry: &Entry| entry.spread(|it| it.most_served / it.least_served).median;
        let dropping = Contender::Async(DroppedMutex);
        let (bound, (figure, ratio)) = match self {
            Self::Rate(least, rival) => (Bound::AtLeast(least), against("rate", ours, rival, rate)),
            Self::DropRate(least, rival) => {
                (Bound::AtLeast(least), against("rate with drop", dropping, rival, rate))
            }
            Self::P99Wait(most, rival) => {
                (Bound::AtMost(most), against("p99 wait", ours, rival, p99))
            }
            Self::WorstWait(most, rival) => {
                (Bound::AtMost(most), against("worst wait", ours, rival, worst))
            }
            Self::Evenness(most) => {
                (Bound::AtMost(most), ("most / least served".to_owned(), find(ours).map(evenness)))
            }
        };
        Verdict { row: row.to_owned(), figure, ratio, bound }
    }
}

impl Verdict {
    fn outcome(&self) -> &'static str {
        match (self.ratio, self.bound) {
            (None, _) => "not measured",
            (Some(ratio), Bound::AtLeast(least)) if ratio >= least => "met",
            (Some(ratio), Bound::AtMost(most)) if ratio <= most => "met",
            _ => "**missed**",
        }
    }
}

pub(crate) fn summarize(bench: &Bench, verdicts: Vec<Verdict>) -> Result<()> {
    let mut table = Table::new(bench, "Targets", "Workload | Ratio | Measured | Target | Verdict");
    for verdict in verdicts {
        let ratio = verdict.ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
        let bound = match verdict.bound {
            Bound::AtLeast(least) => format!("at least {least}x"),
            Bound::AtMost(most) => format!("at most {most}x"),
        };
        table.print(&[&verdict.row, &verdict.figure, &ratio, &bound, verdict.outcome()]);
        bench.results.save(&Record::Target(verdict))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::Contender::{Async, Ping, Redisson, Rslock, SetNx};
    use crate::contender::RedissonLock::Lock;
    use crate::primitive::Primitive::Mutex;
    use crate::race::Outcome;

    #[test]
    fn the_best_peer_is_the_fastest_one_and_never_a_limit() {
        let entry = |(contender, rate, p99_wait)| Entry {
            contender,
            rounds: vec![Outcome { rate, p99_wait, ..Outcome::default() }],
        };
        let entries =
            [(Async(Mutex), 6.0, 1.0), (Rslock, 1.0, 9.0), (SetNx, 3.0, 2.0), (Ping, 8.0, 1.0)];
        let judge = |target: Target| target.judge("", Async(Mutex), &entries.map(entry)).outcome();
        assert_eq!(judge(Target::Rate(2.0, Rival::BestPeer)), "met");
        assert_eq!(judge(Target::Rate(0.9, Rival::Only(Ping))), "**missed**");
        assert_eq!(judge(Target::P99Wait(0.25, Rival::BestPeer)), "**missed**");
        assert_eq!(judge(Target::Rate(1.0, Rival::Only(Redisson(Lock)))), "not measured");
    }
}
