//! `redbaton demo`: five stories, each run and checked.

mod stage;
mod stories;
mod throwaway;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redbaton::Client;
use tokio::time::timeout;

use crate::exit::{self, Exit, Outcome};
use crate::signals::Signals;
use crate::text::rounded;
use stage::Stage;

const CLIENTS: usize = 4;

/// Far more than any story needs, yet a server that goes away does not hang the demo.
const STORY_LIMIT: Duration = Duration::from_secs(120);

pub(crate) async fn run(url: Option<&str>) -> Outcome {
    let mut signals = Signals::catch_ending()?;
    let stage = signals.interrupt(Stage::find(url)).await?;
    let mut clients = vec![Client::force_init(stage.url()).await?];
    let performance = async {
        while clients.len() < CLIENTS {
            clients.push(Client::connect(stage.url()).await?);
        }
        perform(&stage, &clients).await
    };
    let outcome = signals.interrupt(performance).await;
    // A client that is still open could bring the namespace back.
    join_all(clients.iter().map(Client::close)).await;
    stage.clear().await;
    outcome
}

async fn perform(stage: &Stage, clients: &[Client]) -> Outcome {
    writeln!(io::stdout(), "Running with {CLIENTS} clients on {stage}.")?;
    let passed = [
        tell(
            "1. 500 workers make 3 slow increments each, on two counters",
            stories::counters(clients),
        )
        .await?,
        tell(
            "2. An account of 1000 points gets 20 spends of 100 at once",
            stories::spends(clients),
        )
        .await?,
        tell("3. A holder stalls, and writes after its time is up", stories::stall(clients))
            .await?,
        tell("4. 10,000 waiters queue on 10,000 names", stories::crowd(clients)).await?,
        tell(
            "5. The only permit of a semaphore is released four times",
            stories::duplicate_release(clients),
        )
        .await?,
    ];
    if passed.contains(&false) {
        return Err(Exit::failed(exit::FAILED, "a check failed"));
    }
    Ok(writeln!(io::stdout(), "\nAll checks passed.")?)
}

/// Prints how a story went, and returns whether its checks passed.
async fn tell(
    title: &str,
    story: impl Future<Output = anyhow::Result<String>>,
) -> io::Result<bool> {
    writeln!(io::stdout(), "\n{title}")?;
    let started = Instant::now();
    let result = timeout(STORY_LIMIT, story).await.unwrap_or_else(|late| Err(late.into()));
    match &result {
        Ok(ending) => writeln!(io::stdout(), "   ok: {ending} ({})", rounded(started.elapsed()))?,
        Err(error) => writeln!(io::stdout(), "   FAILED: {error}")?,
    }
    Ok(result.is_ok())
}
