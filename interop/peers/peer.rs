//! `redbaton::foreign`, behind the protocol that tests/interop/actor.rs describes.

use std::collections::HashMap;
use std::time::Duration;

use redbaton::foreign::{Client, Semaphore, Unfenced};
use redbaton::{Acquire, Error, Guard, Result};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::sync::mpsc::{self, UnboundedReceiver};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut clients, mut actors) = (HashMap::new(), HashMap::new());
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [id, "start", _topology, url, lease] => {
                if !clients.contains_key(url) {
                    clients.insert(url.to_owned(), Client::connect(url).await?);
                }
                let lease = Duration::from_millis(lease.parse()?);
                let actor = Actor { client: clients[url].owner(), lease, holds: Vec::new() };
                let (sender, requests) = mpsc::unbounded_channel();
                actors.insert(id.to_owned(), sender);
                tokio::spawn(actor.serve(id.to_owned(), requests));
            }
            [id, "stop"] => drop(actors.remove(id)),
            [id, verb, kind, name, count] => {
                let [verb, kind, name] = [verb, kind, name].map(str::to_owned);
                actors[id].send(Request { verb, kind, name, count: count.parse()? })?;
            }
            _ => return Err(format!("bad request: {line}").into()),
        }
    }
    Ok(())
}

struct Request {
    verb: String,
    kind: String,
    name: String,
    count: u32,
}

enum Hold {
    Fenced(Guard),
    Unfenced(Guard<Unfenced>),
}

macro_rules! with_guard {
    ($hold:expr, $guard:pat => $action:expr) => {
        match $hold.expect("nothing is held") {
            Hold::Fenced($guard) => $action,
            Hold::Unfenced($guard) => $action,
        }
    };
}

struct Actor {
    client: Client,
    lease: Duration,
    holds: Vec<Hold>,
}

impl Actor {
    async fn serve(mut self, id: String, mut requests: UnboundedReceiver<Request>) {
        while let Some(request) = requests.recv().await {
            let outcome = tokio::select! {
                outcome = self.run(&request) => outcome,
                _cancel = requests.recv() => Ok(0),
            };
            match outcome {
                Ok(number) => println!("{id} {number}"),
                Err(Error::Busy { .. }) => println!("{id} busy"),
                Err(error) => println!("{id} error {error:?}"),
            }
        }
    }

    async fn run(&mut self, request: &Request) -> Result<i64> {
        let (latch, count) = (self.client.latch(&request.name), request.count);
        match (&*request.verb, &*request.kind) {
            ("lock" | "try", _) => return self.acquire(request).await,
            ("unlock", _) => with_guard!(self.holds.pop(), guard => guard.unlock().await?),
            ("drop", _) => self.holds.clear(),
            ("downgrade", _) => with_guard!(self.holds.last_mut(), guard => guard.downgrade()?),
            ("lost", _) => _ = with_guard!(self.holds.last(), guard => guard.lost().await),
            ("held", _) => return Ok(with_guard!(self.holds.last(), g => g.is_held()).into()),
            ("create", "latch") => return Ok(latch.try_set_count(count).await?.into()),
            ("create", _) => {
                return Ok(self.semaphore(request).try_set_permits(count).await?.into());
            }
            ("count", "latch") => return Ok(latch.count().await?.cast_signed()),
            ("count", _) => return self.semaphore(request).available().await,
            ("count_down", _) => _ = latch.count_down().await?,
            ("await", _) => latch.wait().await?,
            (verb, _) => panic!("unknown verb {verb}"),
        }
        Ok(0)
    }

    fn semaphore(&self, Request { kind, name, .. }: &Request) -> Semaphore {
        match &**kind {
            "semaphore" => self.client.semaphore(name),
            _ => self.client.expirable_semaphore(name),
        }
    }

    async fn acquire(&mut self, request: &Request) -> Result<i64> {
        let (client, name) = (&self.client, &request.name);
        let attempt = match &*request.kind {
            "rlock" => client.rlock(name).lock(),
            "fair" => client.fair_lock(name).lock(),
            "strict" => client.fair_lock(name).lock().strict_fifo(),
            "read" => client.rwlock(name).read(),
            "write" => client.rwlock(name).write(),
            "multi" => client.lock_all((0..request.count).map(|i| format!("{name}/{i}"))),
            "semaphore" | "expirable" => self.semaphore(request).acquire(request.count),
            "plain" => client.plain(name).lock(),
            "fenced" => {
                let guard = self.configure(client.fenced_lock(name).lock(), request).await?;
                let token = guard.token().get().cast_signed();
                self.holds.push(Hold::Fenced(guard));
                return Ok(token);
            }
            kind => panic!("unknown kind {kind}"),
        };
        let guard = self.configure(attempt, request).await?;
        self.holds.push(Hold::Unfenced(guard));
        Ok(0)
    }

    fn configure<T>(&self, attempt: Acquire<T>, request: &Request) -> Acquire<T> {
        let attempt = attempt.lease(self.lease);
        if request.verb == "try" { attempt.timeout(Duration::ZERO) } else { attempt }
    }
}
