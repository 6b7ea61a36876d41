//! A TCP relay that partitions and redirects. Unlike [`Proxy`](crate::Proxy) it does not read what
//! it carries, so replicas and Sentinels can use it too.

use std::net::SocketAddr;
use std::{io, thread};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::port::Port;
use crate::{Server, frame};

const HELLO: &[u8] = b"*2\r\n$5\r\nHELLO\r\n$1\r\n3\r\n";

/// Whose connections a partition affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// Everyone.
    All,
    /// Those who begin with `HELLO`, as redbaton does.
    Clients,
    /// Every other connection of those.
    SomeClients,
    /// Replicas and Sentinels.
    Peers,
}

/// Which direction a partition affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Both.
    Both,
    /// Towards the server.
    Requests,
    /// From the server.
    Replies,
}

/// An address that leads to a server, running on a thread of its own.
#[derive(Debug)]
pub struct Relay {
    plan: watch::Sender<Plan>,
    port: Port,
}

#[derive(Clone, Copy, Debug)]
struct Plan {
    target: SocketAddr,
    partition: Option<(Callers, Way)>,
    cuts: u64,
    swaps: u64,
}

impl Relay {
    /// Starts a relay in front of `server`.
    pub fn to(server: &Server) -> Self {
        Self::start(server.address())
    }

    pub(crate) fn start(target: SocketAddr) -> Self {
        let (plan, mut changes) =
            watch::channel(Plan { target, partition: None, cuts: 0, swaps: 0 });
        let port = Port::reserve();
        let accepting = accept(port.listen(), changes.clone());
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
            let runtime = runtime.expect("cannot start a runtime");
            runtime.spawn(accepting);
            runtime.block_on(async { while changes.changed().await.is_ok() {} });
        });
        Self { plan, port }
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// The TCP port.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Holds traffic back, on open and later connections.
    pub fn partition(&self, callers: Callers, way: Way) {
        self.plan.send_modify(|plan| plan.partition = Some((callers, way)));
    }

    /// Ends a partition. What was held back arrives late, unless it was [`cut`](Self::cut).
    pub fn heal(&self) {
        self.plan.send_modify(|plan| plan.partition = None);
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

async fn accept(listener: std::net::TcpListener, plan: watch::Receiver<Plan>) {
    listener.set_nonblocking(true).expect("bad listener");
    let listener = TcpListener::from_std(listener).expect("bad listener");
    for number in 0_u64.. {
        let (caller, _) = listener.accept().await.expect("the relay cannot accept");
        let mut plan = plan.clone();
        let cuts = plan.borrow().cuts;
        let carrying = carry(caller, number, plan.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = plan.wait_for(|plan| plan.cuts != cuts) => {}
                _ = carrying => {}
            }
        });
    }
}

async fn carry(mut caller: TcpStream, number: u64, plan: watch::Receiver<Plan>) -> io::Result<()> {
    caller.set_nodelay(true)?;
    let mut opening = [0; 16];
    caller.peek(&mut opening).await?;
    let is_client = opening.windows(5).any(|word| word == b"HELLO");
    let blocks = |plan: &Plan, way| {
        plan.partition.is_some_and(|(callers, blocked)| {
            [Way::Both, way].contains(&blocked)
                && match callers {
                    Callers::All => true,
                    Callers::Clients => is_client,
                    Callers::SomeClients => is_client && number.is_multiple_of(2),
                    Callers::Peers => !is_client,
                }
        })
    };

    let (mut from_caller, mut to_caller) = caller.split();
    let mut swapped = false;
    loop {
        let Plan { target, swaps, .. } = *plan.borrow();
        let mut server = TcpStream::connect(target).await?;
        server.set_nodelay(true)?;
        if swapped {
            greet(&mut server).await?;
        }
        let (mut from_server, mut to_server) = server.split();
        let requests = async {
            let mut changes = plan.clone();
            tokio::select! {
                _ = changes.wait_for(|plan| plan.swaps != swaps) => {}
                _ = pump(&mut from_caller, &mut to_server, &plan, |plan| blocks(plan, Way::Requests)) => {}
            }
            // The server answers what it has been sent, and then closes.
            to_server.shutdown().await?;
            std::future::pending().await
        };
        tokio::select! {
            ended = pump(&mut from_server, &mut to_caller, &plan, |plan| blocks(plan, Way::Replies)) => ended?,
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
    blocks: impl Fn(&Plan) -> bool,
) -> io::Result<()> {
    let (mut plan, mut chunk) = (plan.clone(), vec![0; 1 << 16]);
    loop {
        let size = from.read(&mut chunk).await?;
        plan.wait_for(|plan| !blocks(plan)).await.map_err(io::Error::other)?;
        match size {
            0 => return Ok(()),
            _ => to.write_all(&chunk[..size]).await?,
        }
    }
}

async fn greet(server: &mut TcpStream) -> io::Result<()> {
    server.write_all(HELLO).await?;
    let mut reply = Vec::new();
    while frame::length(&reply).is_none() {
        reply.push(server.read_u8().await?);
    }
    Ok(())
}
