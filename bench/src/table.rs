//! Markdown tables and the figures in them.

use std::time::Duration;

use crate::Bench;

/// A table that appears with its first row, and prints each row as soon as it is measured.
pub(crate) struct Table<'a> {
    pub(crate) title: &'a str,
    heading: String,
    filter: &'a [String],
    pub(crate) rows: usize,
}

impl<'a> Table<'a> {
    pub(crate) fn new(bench: &'a Bench, title: &'a str, columns: &str) -> Self {
        let rule = "---|".repeat(columns.split('|').count());
        Self {
            title,
            heading: format!("\n## {title}\n\n| {columns} |\n|{rule}"),
            filter: &bench.options.filter,
            rows: 0,
        }
    }

    pub(crate) fn wants(&self, row: &str) -> bool {
        let name = format!("{}: {row}", self.title).to_lowercase();
        let matches = |text: &String| name.contains(&text.to_lowercase());
        self.filter.is_empty() || self.filter.iter().any(matches)
    }

    pub(crate) fn print(&mut self, cells: &[&str]) {
        if self.rows == 0 {
            println!("{}", self.heading);
        }
        self.rows += 1;
        println!("| {} |", cells.join(" | "));
    }
}

/// One figure across the rounds.
pub(crate) struct Spread {
    pub(crate) min: f64,
    pub(crate) median: f64,
    pub(crate) max: f64,
}

impl Spread {
    pub(crate) fn of<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Self {
        let mut values: Vec<f64> = rounds.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            min: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            max: values[last],
        }
    }

    pub(crate) fn show(&self, unit: fn(f64) -> String) -> String {
        let [median, min, max] = [self.median, self.min, self.max].map(unit);
        format!("{median} ({min} to {max})")
    }

    pub(crate) fn ratio_to(&self, base: f64) -> String {
        format!("{:.2}x", self.median / base)
    }
}

pub(crate) fn count(value: f64) -> String {
    match value {
        ..10_000.0 => format!("{value:.0}"),
        _ => format!("{:.1}k", value / 1000.0),
    }
}

pub(crate) fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}
