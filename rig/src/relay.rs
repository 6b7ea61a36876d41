//! A TCP relay that partitions and redirects. Unlike [`Proxy`](crate::Proxy) it does not parse what
//! it carries, so replicas and Sentinels can use it too.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;

use crate::listener::Listener;
use crate::partition::{Caller, Callers, Way};
use crate::port::Port;
use crate::{Server, frame};

const HELLO: &[u8] = b"*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n";
const FULL_SYNC: &[u8] = b"+FULLRESYNC ";

/// An address that leads to a server, running on a thread of its own.
#[derive(Debug)]
pub struct Relay {
    plan: watch::Sender<Plan>,
    _listener: Listener,
    port: Port,
}

#[derive(Debug)]
struct Plan {
    target: SocketAddr,
    partitions: Vec<(Callers, Way, Instant)>,
    refused: Vec<Callers>,
    cuts: u64,
    swaps: u64,
}

impl Plan {
    fn blocks(&self, caller: &Caller, way: Way) -> bool {
        self.partitions.iter().any(|&(callers, blocked, start)| {
            [Way::Both, way].contains(&blocked)
                && caller.is_among(callers)
                && start <= Instant::now()
        })
    }

    fn refuses(&self, caller: &Caller) -> bool {
        self.refused.iter().any(|&callers| caller.is_among(callers))
    }
}

impl Relay {
    /// Starts a relay in front of `server`.
    pub fn to(server: &Server) -> Self {
        Self::start(server.address())
    }

    pub(crate) fn start(target: SocketAddr) -> Self {
        let (plan, changes) = watch::channel(Plan {
            target,
            partitions: Vec::new(),
            refused: Vec::new(),
            cuts: 0,
            swaps: 0,
        });
        let (port, mut number) = (Port::reserve(), 0);
        let _listener = Listener::start(&port, move |socket| {
            let mut plan = changes.clone();
            let (cuts, carrying) = (plan.borrow().cuts, answer(socket, number, changes.clone()));
            number += 1;
            async move {
                tokio::select! {
                    biased;
                    _ = plan.wait_for(|plan| plan.cuts != cuts) => {}
                    _ = carrying => {}
                }
            }
        });
        Self { plan, _listener, port }
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// The TCP port.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Holds traffic back, on open and later connections, on top of earlier partitions.
    pub fn partition(&self, callers: Callers, way: Way) {
        self.partition_from(Instant::now(), callers, way);
    }

    /// As [`partition`](Self::partition), from `start` on, however busy the machine is then.
    pub fn partition_from(&self, start: Instant, callers: Callers, way: Way) {
        self.plan.send_modify(|plan| plan.partitions.push((callers, way, start)));
    }

    /// Ends all partitions. What was held back arrives late, unless it was [`cut`](Self::cut).
    pub fn heal(&self) {
        self.plan.send_modify(|plan| plan.partitions.clear());
    }

    /// Ends one partition, and leaves the others.
    pub fn lift(&self, callers: Callers, way: Way) {
        self.plan.send_modify(|plan| {
            remove_last(&mut plan.partitions, |other| (other.0, other.1) == (callers, way));
        });
    }

    /// Closes the connections of `callers`, both open and later ones.
    pub fn refuse(&self, callers: Callers) {
        self.plan.send_modify(|plan| plan.refused.push(callers));
    }

    /// Undoes one call of [`refuse`](Self::refuse).
    pub fn admit(&self, callers: Callers) {
        self.plan.send_modify(|plan| remove_last(&mut plan.refused, |other| *other == callers));
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.plan.send_modify(|plan| plan.cuts += 1);
    }

    /// Sends later connections to `server`, like a change in DNS.
    pub fn point_at(&self, server: &Server) {
        self.plan.send_modify(|plan| plan.target = server.address());
    }

    /// Moves open connections to `server` too, without their clients noticing.
    pub fn swap_to(&self, server: &Server) {
        self.point_at(server);
        self.plan.send_modify(|plan| plan.swaps += 1);
    }
}

fn remove_last<T>(items: &mut Vec<T>, matches: impl Fn(&T) -> bool) {
    if let Some(index) = items.iter().rposition(matches) {
        items.remove(index);
    }
}

async fn answer(socket: TcpStream, number: u64, plan: watch::Receiver<Plan>) -> io::Result<()> {
    let mut opening = [0; 128];
    let size = socket.peek(&mut opening).await?;
    let caller = Caller { number, opening: String::from_utf8_lossy(&opening[..size]).into_owned() };
    let mut changes = plan.clone();
    tokio::select! {
        biased;
        _ = changes.wait_for(|plan| plan.refuses(&caller)) => Ok(()),
        ended = carry(socket, &caller, plan) => ended,
    }
}

async fn carry(
    mut socket: TcpStream,
    caller: &Caller,
    plan: watch::Receiver<Plan>,
) -> io::Result<()> {
    let (mut from_caller, mut to_caller) = socket.split();
    let mut swapped = false;
    loop {
        let Plan { target, swaps, .. } = *plan.borrow();
        let mut server = TcpStream::connect(target).await?;
        server.set_nodelay(true)?;
        if swapped && caller.command() == "HELLO" {
            greet(&mut server).await?;
        }
        let (mut from_server, mut to_server) = server.split();
        let requests = async {
            let mut changes = plan.clone();
            tokio::select! {
                _ = changes.wait_for(|plan| plan.swaps != swaps) => {}
                _ = pump(&mut from_caller, &mut to_server, &plan, caller, Way::Requests) => {}
            }
            // The server answers what it has been sent, and then closes.
            to_server.shutdown().await?;
            std::future::pending().await
        };
        tokio::select! {
            ended = pump(&mut from_server, &mut to_caller, &plan, caller, Way::Replies) => ended?,
            failed = requests => return failed,
        }
        swapped = plan.borrow().swaps != swaps;
        if !swapped {
            return Ok(());
        }
    }
}

async fn pump(
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    plan: &watch::Receiver<Plan>,
    caller: &Caller,
    way: Way,
) -> io::Result<()> {
    let (mut plan, mut buffer) = (plan.clone(), vec![0; 1 << 16]);
    let carries_syncs = way == Way::Replies && caller.is_among(Callers::Peers);
    loop {
        let size = from.read(&mut buffer).await?;
        plan.wait_for(|plan| !plan.blocks(caller, way)).await.map_err(io::Error::other)?;
        let mut chunk = &buffer[..size];
        if chunk.is_empty() {
            return Ok(());
        } else if carries_syncs && let Some(notice) = full_sync_notice(chunk) {
            to.write_all(notice).await?;
            chunk = &chunk[notice.len()..];
            plan.wait_for(|plan| !plan.blocks(caller, Way::Snapshots))
                .await
                .map_err(io::Error::other)?;
        }
        to.write_all(chunk).await?;
    }
}

/// The start of `chunk`, if it tells a replica that a snapshot follows.
fn full_sync_notice(chunk: &[u8]) -> Option<&[u8]> {
    // Newlines keep the replica waiting until then.
    let line = chunk.trim_ascii_start().strip_prefix(FULL_SYNC)?;
    let rest = line.len() - line.iter().position(|byte| *byte == b'\n')? - 1;
    Some(&chunk[..chunk.len() - rest])
}

async fn greet(server: &mut TcpStream) -> io::Result<()> {
    server.write_all(HELLO).await?;
    let mut reply = Vec::new();
    while frame::length(&reply).is_none() {
        reply.push(server.read_u8().await?);
    }
    Ok(())
}
