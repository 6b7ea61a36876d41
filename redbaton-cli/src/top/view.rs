//! Drawing the model on a screen of any size.

use std::io;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, RenderDirection, Row, Sparkline, Table, TableState, Wrap};
use unicode_width::UnicodeWidthStr;

use super::census::Order;
use super::model::{History, Model, Queue};
use crate::look::describe;
use crate::text::{counted, printable};

/// Columns in the order in which a narrow screen gives them up.
const DISPENSABLE: [&str; 9] =
    ["TOKEN", "LEASE", "PERMITS", "HOLDERS", "PID", "KIND", "HOST", "LABEL", "TREND"];
/// Columns of other people's text, which are cut to a third of the screen.
const FREE_TEXT: [&str; 3] = ["NAME", "HOST", "LABEL"];
const TREND_LENGTH: usize = 8;
const GAP: u16 = 2;

pub(super) fn draw(frame: &mut Frame, model: &mut Model, grace: Option<Duration>) {
    let Rect { width, height, .. } = frame.area();
    let failure = model.failure.as_ref().map(|error| format!("out of date: {error}"));
    let alert = failure.or(grace.map(describe::grace)).map(printable);
    let alert_height = alert.as_ref().map_or(0, |text| text.width().div_ceil(width.max(1).into()));
    let plot_height = if height < 12 { 0 } else { (height / 4).min(6) };
    let rows =
        [Length(1), Length(alert_height.min(3) as u16), Length(plot_height), Fill(1), Length(1)];
    let [title, banner, plots, body, keys] = Layout::vertical(rows).areas(frame.area());

    frame.render_widget(headline(model).bold(), title);
    let alert = Paragraph::new(alert.unwrap_or_default()).wrap(Wrap { trim: true });
    frame.render_widget(alert.style(coloured(Color::Red)).bold(), banner);
    let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(GAP).areas(plots);
    plot(frame, left, "holders", &model.holders, Color::Green);
    plot(frame, right, "waiters", &model.waiters, Color::Yellow);
    let help = match &mut model.queue {
        Some(queue) => {
            draw_queue(frame, body, queue);
            "q quit  Esc back  ↑↓ move"
        }
        None => {
            draw_locks(frame, body, model);
            "q quit  Enter queue  s order  ↑↓ move"
        }
    };
    frame.render_widget(help.dim(), keys);
}

fn headline(model: &Model) -> Line<'static> {
    let order = match model.order {
        Order::MostContended => "most contended",
        Order::LongestHeld => "longest held",
    };
    Line::from(match &model.census {
        Some(census) => format!("redbaton top: {}, {order} first", counted(census.names, "name")),
        None => "redbaton top: reading".to_owned(),
    })
}

fn plot(frame: &mut Frame, area: Rect, title: &str, History(values): &History, colour: Color) {
    let [caption, bars] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let shown = values.iter().take(bars.width.into());
    if let Some((now, peak)) = values.front().zip(shown.clone().max()) {
        frame.render_widget(Line::from(format!("{title} {now}, peak {peak}")), caption);
    }
    let sparkline = Sparkline::default().data(shown).direction(RenderDirection::RightToLeft);
    frame.render_widget(sparkline.style(coloured(colour)), bars);
}

fn draw_locks(frame: &mut Frame, area: Rect, model: &mut Model) {
    let rows = model.leaders().iter().map(|status| {
        let mut row = describe::summary(status).to_vec();
        row.insert(4, trend(&model.waiters_by_name[&status.name]));
        row
    });
    let mut headings = describe::SUMMARY.to_vec();
    headings.insert(4, "TREND");
    let rows = rows.collect();
    draw_table(frame, area, &headings, rows, &mut model.list);
}

/// A lock's recent waiters, scaled to their peak.
fn trend(History(values): &History) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let recent = values.iter().take(TREND_LENGTH);
    let peak = recent.clone().fold(1, |peak, &value| value.max(peak));
    let bars = recent.rev().map(|value| BARS[(value * 8).div_ceil(peak) as usize]);
    format!("{:>TREND_LENGTH$}", bars.collect::<String>())
}

fn draw_queue(frame: &mut Frame, area: Rect, queue: &mut Queue) {
    let (state, rows) = match &queue.status {
        Some(Ok(Some(status))) => {
            (describe::headline(status), describe::tickets(status).map(Vec::from).collect())
        }
        Some(Ok(None)) => (describe::VACANT.to_owned(), Vec::new()),
        Some(Err(error)) => (printable(error.to_string()), Vec::new()),
        None => ("reading".to_owned(), Vec::new()),
    };
    let [heading, tickets] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let line = Line::from_iter([printable(&queue.name).bold(), format!(": {state}").into()]);
    frame.render_widget(line, heading);
    draw_table(frame, tickets, &describe::TICKET, rows, &mut queue.list);
}

fn draw_table(
    frame: &mut Frame,
    area: Rect,
    headings: &[&str],
    rows: Vec<Vec<String>>,
    state: &mut TableState,
) {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(printable).collect()).collect();
    let width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let limit = if FREE_TEXT.contains(&headings[column]) { area.width / 3 } else { area.width };
        widest.min(limit.into()).max(headings[column].len()) as u16
    };
    let mut columns: Vec<_> = (0..headings.len()).map(|column| (column, width(column))).collect();
    for dispensable in DISPENSABLE {
        if columns.iter().map(|(_, width)| width + GAP).sum::<u16>() > area.width + GAP {
            columns.retain(|&(column, _)| headings[column] != dispensable);
        }
    }

    let rows = rows.iter().map(|row| Row::new(columns.iter().map(|&(column, _)| &row[column][..])));
    let table = Table::new(rows, columns.iter().map(|&(_, width)| width))
        .header(Row::new(columns.iter().map(|&(column, _)| headings[column])).bold())
        .column_spacing(GAP)
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, state);
}

fn coloured(colour: Color) -> Style {
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => Style::new(),
        _ => Style::new().fg(colour),
    }
}
