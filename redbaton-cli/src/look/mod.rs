//! `redbaton ls` and `status`: seeing who holds what.

pub(crate) mod describe;
mod json;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use redbaton::{Client, Status, foreign};

use crate::args::{Format, Output};
use crate::exit::Outcome;
use crate::server;
use crate::stderr::say;
use crate::stdout::{self, BOLD, Table, print, print_json};
use crate::text::printable;

/// How many rows are sorted and aligned together.
const CHUNK: usize = 1000;

pub(crate) async fn ls(url: Option<&str>, pattern: &OsStr, output: Output) -> Outcome {
    let client = connect(url).await?;
    let statuses = stream::iter(&client).flat_map(|client| client.list(pattern.as_bytes()));
    let chunks = statuses.try_chunks(CHUNK).map_err(|failure| failure.1).map_ok(|mut chunk| {
        chunk.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        chunk
    });
    match output.json {
        true => print_array(chunks).await?,
        false => print_table(chunks).await?,
    }
    // Only now has every bucket of a cluster been heard from.
    client.inspect(mention_grace);
    Ok(())
}

async fn print_table(
    mut chunks: impl Stream<Item = redbaton::Result<Vec<Status>>> + Unpin,
) -> Outcome {
    let mut table = Table::new(describe::SUMMARY);
    while let Some(chunk) = chunks.try_next().await? {
        table.print(chunk.iter().map(describe::summary))?;
    }
    Ok(())
}

/// A failure leaves the array open, so that no script takes a part for the whole.
async fn print_array(
    mut chunks: impl Stream<Item = redbaton::Result<Vec<Status>>> + Unpin,
) -> Outcome {
    let (mut text, mut separator) = ("[".to_owned(), "\n");
    while let Some(chunk) = chunks.try_next().await? {
        for status in &chunk {
            text.extend([separator, &stdout::json(&json::Lock::from(status))]);
            separator = ",\n";
        }
        print(&std::mem::take(&mut text))?;
    }
    Ok(print(&(text + "\n]\n"))?)
}

pub(crate) async fn status(
    url: Option<&str>,
    name: &OsStr,
    format: Format,
    output: Output,
) -> Outcome {
    let name = name.as_bytes();
    if format != Format::Native {
        return foreign_status(url, name, output).await;
    }
    let client = connect(url).await?;
    let status = match &client {
        Some(client) => client.status(name).await?,
        None => None,
    };
    match (&status, output.json) {
        (_, true) => print_json(&json::Report::new(name, status.as_ref(), client.as_ref()))?,
        (Some(status), false) => print_queue(status)?,
        (None, false) => print_heading(name, describe::VACANT)?,
    }
    client.inspect(mention_grace);
    Ok(())
}

pub(crate) fn print_queue(status: &Status) -> Outcome {
    print_heading(&status.name, &describe::headline(status))?;
    Table::new(describe::TICKET).print(describe::tickets(status))?;
    Ok(describe::unlisted(status).map_or(Ok(()), |note| print(&(note + "\n")))?)
}

async fn foreign_status(url: Option<&str>, name: &[u8], output: Output) -> Outcome {
    let status = server::connect_foreign(url).await?.status(name).await?;
    match (&status, output.json) {
        (_, true) => Ok(print_json(&json::Foreign::new(name, status.as_ref()))?),
        (Some(status), false) => print_foreign_queue(name, status),
        (None, false) => print_heading(name, "no such key"),
    }
}

fn print_foreign_queue(name: &[u8], status: &foreign::Status) -> Outcome {
    print_heading(name, &describe::foreign_headline(status))?;
    let holders = status.holders.iter().map(|owner| ["holder".to_owned(), owner.clone()]);
    let waiters = (1..).zip(&status.waiters).map(|(n, owner)| [n.to_string(), owner.clone()]);
    Ok(Table::new(["PLACE", "OWNER"]).print(holders.chain(waiters))?)
}

fn print_heading(name: &[u8], text: &str) -> Outcome {
    Ok(print(&format!("{BOLD}{}{BOLD:#}: {text}\n", printable(name)))?)
}

/// Connects only if the namespace exists. Creating it would fix its settings and begin a grace.
pub(crate) async fn connect(url: Option<&str>) -> Outcome<Option<Client>> {
    let client = server::connect_existing(url).await?;
    if client.is_none() {
        say("the namespace does not exist: it is new or mistyped, or the server has lost its \
             data and forgotten holders may still be running");
    }
    Ok(client)
}

pub(crate) fn mention_grace(client: &Client) {
    if let Some(left) = client.grace() {
        say(describe::grace(left));
    }
}
