//! `redbaton latch`: waiting for a number of participants.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::pin::pin;

use redbaton::{Client, Error, foreign};
use tokio::time::timeout;

use crate::args::{Latch, LatchFormat};
use crate::exit::{self, Exit, Outcome};
use crate::server;
use crate::signals::Signals;
use crate::stderr::{LONG_WAIT, say};

pub(crate) async fn execute(url: Option<&str>, format: LatchFormat, command: Latch) -> Outcome {
    match format {
        LatchFormat::Native => native(server::connect(url).await?, command).await,
        LatchFormat::Redisson => redisson(server::connect_foreign(url).await?, command).await,
    }
}

async fn native(client: Client, command: Latch) -> Outcome {
    let latch = |name: &OsStr| client.latch(name.as_bytes());
    match command {
        Latch::Create { name, count, expiry } => {
            let expiry = expiry.ok_or_else(|| usage("a native latch needs --expiry"))?;
            mention_existing(&name, latch(&name).create(count, expiry).await?);
        }
        Latch::CountDown { name, participant } => {
            let participant = participant.ok_or_else(|| usage("name the PARTICIPANT"))?;
            if !latch(&name).count_down(&participant).await?.counted {
                say(format_args!("{participant:?} has arrived already or the latch is done"));
            }
        }
        Latch::Wait { name, wait: limit } => {
            let done = async {
                match limit {
                    Some(limit) => latch(&name).wait_timeout(limit).await,
                    None => latch(&name).wait().await,
                }
            };
            let outcome = Signals::catch_ending()?.interrupt(wait(&name, done)).await;
            let _ = client.close().await;
            outcome?;
        }
        Latch::Delete { name } => {
            if !latch(&name).delete().await? {
                return Err(Error::LatchMissing.into());
            }
        }
    }
    Ok(())
}

async fn redisson(client: foreign::Client, command: Latch) -> Outcome {
    let latch = |name: &OsStr| client.latch(name.as_bytes());
    match command {
        Latch::Create { name, count, expiry: None } => {
            mention_existing(&name, latch(&name).try_set_count(count).await?);
        }
        Latch::CountDown { name, participant: None } => drop(latch(&name).count_down().await?),
        Latch::Wait { name, wait: None } => wait(&name, latch(&name).wait()).await?,
        Latch::Wait { name, wait: Some(limit) } => {
            wait(&name, latch(&name).wait_timeout(limit)).await?;
        }
        _ => return Err(usage("Redisson's latch has no expiry, no participants and no delete")),
    }
    Ok(())
}

fn usage(message: &str) -> Exit {
    Exit::failed(exit::USAGE, message)
}

fn mention_existing(name: &OsStr, created: bool) {
    if !created {
        say(format_args!("latch {name:?} exists already; nothing changed"));
    }
}

async fn wait(name: &OsStr, done: impl Future<Output = redbaton::Result<()>>) -> Outcome {
    let mut done = pin!(done);
    let result = match timeout(LONG_WAIT, &mut done).await {
        Ok(result) => result,
        Err(_) => {
            say(format_args!("waiting for latch {name:?}"));
            done.await
        }
    };
    result.map_err(|error| match error {
        Error::TimedOut => Exit::failed(exit::NOT_ACQUIRED, "timed out waiting for the latch"),
        other => other.into(),
    })
}
