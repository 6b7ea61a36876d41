//! `redbaton acquire`, `extend` and `release`: holds that outlive the process that took them.

use std::io::{self, Write};
use std::slice;
use std::time::Duration;

use redbaton::{Error, HoldId};

use crate::args::Acquire;
use crate::exit::{self, Exit, Outcome};
use crate::request::Request;
use crate::server;
use crate::signals::Signals;
use crate::source::{Mode, Native};

pub(crate) async fn acquire(url: Option<&str>, args: Acquire) -> Outcome {
    let request = Request {
        names: slice::from_ref(&args.name),
        waiting: &args.waiting,
        is_periodic: false,
        lease: None,
        label: &args.label,
    };
    let mut signals = Signals::catch_ending()?;
    let source = signals.interrupt(Native::connect(url, Mode::from(&args.semaphore))).await?;
    let guard = request.acquire(&source, &mut signals).await?;
    let id = match guard.detach(args.lifetime).await {
        Ok(id) => id,
        Err(error) => {
            let _ = source.client.close().await;
            return Err(error.into());
        }
    };
    if let Err(error) = writeln!(io::stdout(), "{id}") {
        // Nobody else could ever release it.
        source.client.release(&id).await?;
        return Err(Exit::failed(exit::SYSTEM, format_args!("cannot print the id: {error}")));
    }
    Ok(())
}

pub(crate) async fn extend(url: Option<&str>, id: &HoldId, lifetime: Duration) -> Outcome {
    server::connect(url).await?.extend(id, lifetime).await.map_err(explain)
}

pub(crate) async fn release(url: Option<&str>, id: &HoldId) -> Outcome {
    server::connect(url).await?.release(id).await.map_err(explain)
}

fn explain(error: Error) -> Exit {
    match error {
        Error::Lost(_) => Exit::failed(
            exit::LOST,
            "the hold was already released or has expired; nothing changed",
        ),
        other => other.into(),
    }
}
