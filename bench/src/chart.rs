//! The rates beside peers as an SVG bar chart, with a panel and a scale for each workload.

use std::fmt::{self, Write};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::comparison::Entry;
use crate::contender::Contender;
use crate::results::{self, Record};
use crate::table::count;
use crate::workloads::BESIDE_PEERS;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 440;
const LINE: usize = 18;
const BARS_START: f64 = 150.0;
const LONGEST_BAR: f64 = 225.0;
/// Middle tones on no background, which read on light and dark pages alike.
const GREY: &str = "#767d87";
const RED: &str = "#e0443e";

pub(crate) fn draw(results: &Path, chart: &Path) -> Result<()> {
    let (mut conditions, mut panels) = (String::new(), Vec::new());
    for record in results::load(results)? {
        match record {
            Record::Conditions(text) => conditions = text,
            Record::Comparison { table, row, entries } if table == BESIDE_PEERS => {
                panels.push((row, entries));
            }
            _ => {}
        }
    }
    ensure!(!panels.is_empty(), "{results:?} has no row of {BESIDE_PEERS:?}");
    fs::write(chart, render(&conditions, &panels)?)
        .with_context(|| format!("cannot write {chart:?}"))
}

fn render(conditions: &str, panels: &[(String, Vec<Entry>)]) -> Result<String, fmt::Error> {
    let (mut body, mut top) = (String::new(), 4 * LINE);
    for band in panels.chunks(COLUMNS) {
        for (column, (row, entries)) in band.iter().enumerate() {
            writeln!(body, r#"<g transform="translate({} {top})">"#, column * PANEL_WIDTH)?;
            panel(&mut body, row, entries)?;
            writeln!(body, "</g>")?;
        }
        top += LINE * band.iter().map(|(_, entries)| entries.len() + 2).max().unwrap_or(0);
    }
    let (width, conditions) = (COLUMNS * PANEL_WIDTH, escape(conditions));
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="{GREY}">
<text y="{LINE}" font-size="15" font-weight="bold">Lock cycles a second, by workload (processes x tasks)</text>
<text y="{}">{conditions} Lines show the range.</text>
{body}</svg>
"#,
        2 * LINE
    ))
}

fn panel(svg: &mut String, row: &str, entries: &[Entry]) -> fmt::Result {
    writeln!(svg, r#"<text font-weight="bold">{}</text>"#, escape(row))?;
    let highest = entries.iter().map(|entry| entry.rate().max).fold(1.0, f64::max);
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by(|a, b| b.rate().median.total_cmp(&a.rate().median));
    for (line, entry) in (1..).zip(entries) {
        let rate = entry.rate();
        let [min, median, max] =
            [rate.min, rate.median, rate.max].map(|rate| rate / highest * LONGEST_BAR);
        let (color, opacity) = match entry.contender {
            Contender::Async(_) => (RED, 0.8),
            Contender::Ping | Contender::LocalMutex => (GREY, 0.25),
            _ => (GREY, 0.6),
        };
        writeln!(
            svg,
            r#"<g transform="translate({BARS_START} {})" fill="{color}">
<text x="-6" text-anchor="end">{}</text>
<rect y="-10" width="{median:.1}" height="12" fill-opacity="{opacity}"/>
<path d="M{min:.1} -4H{max:.1}" stroke="{color}"/>
<text x="{:.1}">{}</text>
</g>"#,
            line * LINE,
            entry.contender.label(),
            max + 5.0,
            count(rate.median),
        )?;
    }
    Ok(())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
