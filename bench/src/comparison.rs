//! One workload's lines in a table of throughput and waiting time.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Bench;
use crate::contender::Contender;
use crate::job::Shape;
use crate::race::{Outcome, Track};
use crate::results::Record;
use crate::table::{Spread, Table, count, time};

/// How one contender did in each round.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) contender: Contender,
    pub(crate) rounds: Vec<Outcome>,
}

impl Entry {
    pub(crate) fn spread(&self, figure: impl Fn(&Outcome) -> f64) -> Spread {
        Spread::of(&self.rounds, figure)
    }

    pub(crate) fn rate(&self) -> Spread {
        self.spread(|it| it.rate)
    }

    fn server_cpu(&self) -> String {
        let total = time(self.spread(|it| it.server_cpu.iter().sum()).median);
        let shard = |shard: usize| time(self.spread(|it| it.server_cpu[shard]).median);
        match self.rounds[0].server_cpu.len() {
            1 => total,
            shards => format!("{total} ({})", Vec::from_iter((0..shards).map(shard)).join(" + ")),
        }
    }
}

pub(crate) fn fastest(entries: &[Entry], among: impl Fn(Contender) -> bool) -> Option<&Entry> {
    let candidates = entries.iter().filter(|entry| among(entry.contender));
    candidates.max_by(|a, b| a.rate().median.total_cmp(&b.rate().median))
}

pub(crate) struct Comparison<'a> {
    bench: &'a Bench,
    pub(crate) table: Table<'a>,
    is_baseline: fn(Contender) -> bool,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(
        bench: &'a Bench,
        title: &'a str,
        baseline: &str,
        is_baseline: fn(Contender) -> bool,
    ) -> Self {
        let columns = format!(
            "Workload (processes x tasks) | Contender | Cycles/s (range) | Ratio to {baseline} | \
             p50 wait | p99 wait | Worst wait | Least / most served task | Server CPU a cycle"
        );
        Self { bench, table: Table::new(bench, title, &columns), is_baseline }
    }

    /// Measures, prints and saves a row, unless it is filtered out.
    pub(crate) fn add(
        &mut self,
        track: &mut Track,
        row: &str,
        shape: Shape,
        contenders: &[Contender],
    ) -> Result<Vec<Entry>> {
        if !self.table.wants(row) {
            return Ok(Vec::new());
        }
        let mut contenders = contenders.to_vec();
        contenders.retain(|contender| contender.is_rust() || !self.bench.options.rust_only);
        let outcomes = self.bench.interleave(&contenders, |&contender| {
            track.run(shape, contender).with_context(|| format!("{row}: {}", contender.label()))
        });
        let (mut entries, mut failed) = (Vec::new(), Vec::new());
        for (contender, rounds) in contenders.into_iter().zip(outcomes) {
            match rounds {
                Ok(rounds) => entries.push(Entry { contender, rounds }),
                Err(error) => {
                    self.bench.note_failure(&error);
                    failed.push(contender);
                }
            }
        }
        self.print(row, &entries);
        failed.iter().for_each(|contender| self.table.print(&[row, contender.label(), "failed"]));
        let (table, row) = (self.table.title.into(), row.into());
        self.bench.results.save(&Record::Comparison { table, row, entries: entries.clone() })?;
        Ok(entries)
    }

    fn print(&mut self, row: &str, entries: &[Entry]) {
        let baseline = fastest(entries, self.is_baseline).map(|entry| entry.rate().median);
        for (index, entry) in entries.iter().enumerate() {
            let least = count(entry.spread(|it| it.least_served).median);
            let most = count(entry.spread(|it| it.most_served).median);
            self.table.print(&[
                if index == 0 { row } else { "" },
                entry.contender.label(),
                &entry.rate().show(count),
                &baseline.map(|baseline| entry.rate().ratio_to(baseline)).unwrap_or_default(),
                &time(entry.spread(|it| it.median_wait).median),
                &time(entry.spread(|it| it.p99_wait).median),
                &time(entry.spread(|it| it.worst_wait).max),
                &format!("{least} / {most}"),
                &entry.server_cpu(),
            ]);
        }
    }
}
