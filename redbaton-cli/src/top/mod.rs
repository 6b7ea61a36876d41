//! `redbaton top`: a live view of the most contended and longest-held locks.

mod census;
mod model;
mod view;

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use crossterm::event::{Event, EventStream, KeyCode, KeyModifiers};
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{StreamExt, TryStreamExt};
use ratatui::DefaultTerminal;
use redbaton::{Client, Error};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::exit::{self, Exit, Outcome};
use crate::signals::Signals;
use crate::{look, server};
use census::Census;
use model::Model;

/// Reading a large namespace takes at most one part in this many of the server's time.
const DUTY_CYCLE: u32 = 10;

pub(crate) async fn run(url: Option<&str>, pattern: &OsStr, interval: Duration) -> Outcome {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(Exit::failed(exit::USAGE, "top needs a terminal; use `redbaton ls` instead"));
    }
    // Not HUP: it leaves no terminal to restore, and reading a dead one may never return.
    let mut signals = Signals::default();
    signals.catch(&[Signal::INT, Signal::QUIT, Signal::TERM])?;
    let client = signals.interrupt(await_namespace(url, interval)).await?;
    let mut terminal = ratatui::try_init()?;
    let outcome =
        signals.interrupt(watch(&mut terminal, &client, pattern.as_bytes(), interval)).await;
    ratatui::try_restore()?;
    outcome
}

async fn await_namespace(url: Option<&str>, interval: Duration) -> Outcome<Client> {
    let mut client = look::connect(url).await?;
    loop {
        if let Some(client) = client {
            return Ok(client);
        }
        sleep(interval).await;
        client = server::connect_existing(url).await?;
    }
}

async fn watch(
    terminal: &mut DefaultTerminal,
    client: &Client,
    pattern: &[u8],
    interval: Duration,
) -> Outcome {
    let mut model = Model::default();
    let mut events = EventStream::new();
    let mut censuses = repeat(interval, async || Census::take(client.list(pattern)).await);
    let mut queues = stream::pending().boxed_local();
    loop {
        terminal.draw(|frame| view::draw(frame, &mut model, client.grace()))?;
        let event = tokio::select! {
            Some(census) = censuses.next() => {
                match census {
                    Err(error @ Error::Invalid(_)) => return Err(error.into()),
                    census => model.record(census),
                }
                continue;
            }
            Some(status) = queues.next(), if model.queue.is_some() => {
                model.record_queue(status);
                continue;
            }
            event = events.try_next() => event?,
        };
        let Some(event) = event else { return Ok(()) };
        let Event::Key(key) = event else { continue };
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
            KeyCode::Char('q' | 'Q') => return Ok(()),
            KeyCode::Char('s' | 'S') => model.change_order(),
            KeyCode::Up | KeyCode::Char('k') => model.scroll(-1),
            KeyCode::Down | KeyCode::Char('j') => model.scroll(1),
            KeyCode::PageUp => model.scroll(-10),
            KeyCode::PageDown => model.scroll(10),
            KeyCode::Esc | KeyCode::Backspace | KeyCode::Left => model.queue = None,
            KeyCode::Enter | KeyCode::Right => {
                if let Some(name) = model.open_queue() {
                    queues = repeat(interval, async move || client.status(&name).await);
                }
            }
            _ => {}
        }
    }
}

/// Reads at once, and then again and again. Unlike a future, it survives losing a `select!`.
fn repeat<'a, T>(
    interval: Duration,
    read: impl AsyncFn() -> Result<T, Error> + 'a,
) -> LocalBoxStream<'a, Result<T, Error>> {
    let readings = stream::unfold((read, Duration::ZERO), move |(read, pause)| async move {
        sleep(pause).await;
        let started = Instant::now();
        let reading = read().await;
        let rest = reading.as_ref().map_or(interval, |_| started.elapsed() * (DUTY_CYCLE - 1));
        Some((reading, (read, interval.max(rest))))
    });
    readings.boxed_local()
}
