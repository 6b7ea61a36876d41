//! `redbaton acquire`, `extend` and `release`: holds that outlive the process that took them.

use std::io::{self, Write};
use std::slice;
use std::time::Duration;

use redbaton::{Error, HoldId};

use crate::args::Acquire;
use crate::exit::{self, Exit, Outcome};
use crate::request::{Mode, Request};
use crate::server;
use crate::signals::Signals;

pub(crate) async fn acquire(url: Option<&str>, args: Acquire) -> Outcome {
    let request = Request {
        names: slice::from_ref(&args.name),
        mode: Mode::from(&args.semaphore),
        waiting: &args.waiting,
        lease: None,
        label: &args.label,
    };
    let (client, guard) = request.acquire(url, &mut Signals::catch_ending()?).await?;
    let id = match guard.detach(args.lifetime).await {
        Ok(id) => id,
        Err(error) => {
            let _ = client.close().await;
            return Err(error.into());
        }
    };
    if let Err(error) = writeln!(io::stdout(), "{id}") {
        // Nobody else could ever release it.
        client.release(&id).await?;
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
