//! `redbaton latch`: waiting for a number of participants.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::pin::pin;
use std::time::Duration;

use redbaton::Error;
use tokio::time::timeout;

use crate::args::Latch;
use crate::exit::{self, Exit, Outcome};
use crate::server;
use crate::signals::Signals;
use crate::stderr::{LONG_WAIT, say};

pub(crate) async fn execute(url: Option<&str>, command: Latch) -> Outcome {
    let client = server::connect(url).await?;
    let latch = |name: &OsStr| client.latch(name.as_bytes());
    match command {
        Latch::Create { name, count, expiry } => {
            if !latch(&name).create(count, expiry).await? {
                say(format_args!("latch {name:?} exists already; nothing changed"));
            }
        }
        Latch::CountDown { name, participant } => {
            if !latch(&name).count_down(&participant).await?.counted {
                say(format_args!("{participant:?} has arrived already or the latch is done"));
            }
        }
        Latch::Wait { name, wait: limit } => {
            let mut signals = Signals::catch_ending()?;
            let outcome = signals.interrupt(wait(&latch(&name), &name, limit)).await;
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

async fn wait(latch: &redbaton::Latch, name: &OsStr, limit: Option<Duration>) -> Outcome {
    let mut done = pin!(async {
        match limit {
            Some(limit) => latch.wait_timeout(limit).await,
            None => latch.wait().await,
        }
    });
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
