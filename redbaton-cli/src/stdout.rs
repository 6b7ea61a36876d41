//! Results, for people and for scripts.

use std::fmt::Write as _;
use std::io::{self, Write};

use anstyle::Style;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::text::{is_hazard, printable};

pub(crate) const BOLD: Style = Style::new().bold();

/// A wider cell pushes the rest of its own row aside, and not of every row.
const WIDEST_COLUMN: usize = 48;

/// Writes `text`, with its styles only if stdout is a terminal and `NO_COLOR` is unset.
pub(crate) fn print(text: &str) -> io::Result<()> {
    anstream::stdout().lock().write_all(text.as_bytes())
}

pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&(json(value) + "\n"))
}

/// One line of JSON that is also safe on a terminal, for which JSON's own escapes are too few.
pub(crate) fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("every key is a string");
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hazard(character) {
            true => drop(write!(safe, "\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
    }
    safe
}

/// Aligned columns that can be printed a few rows at a time.
pub(crate) struct Table<const N: usize> {
    unprinted_headings: Option<[&'static str; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(headings: [&'static str; N]) -> Self {
        Self { unprinted_headings: Some(headings), widths: headings.map(str::len) }
    }

    pub(crate) fn print(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(printable)).collect();
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.width().min(WIDEST_COLUMN));
        }
        let mut text = String::new();
        if let Some(headings) = self.unprinted_headings.take_if(|_| !rows.is_empty()) {
            text = format!("{BOLD}{}{BOLD:#}\n", self.line(&headings));
        }
        text.extend(rows.iter().map(|row| self.line(row) + "\n"));
        print(&text)
    }

    fn line(&self, cells: &[impl AsRef<str>; N]) -> String {
        let mut line = String::new();
        for (cell, width) in cells.iter().map(AsRef::as_ref).zip(self.widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        line.truncate(line.trim_end_matches(' ').len());
        line
    }
}
