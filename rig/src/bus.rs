//! A relay in front of a node's cluster bus, which can refuse chosen nodes.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::Node;
use crate::listener::Listener;
use crate::port::Port;

/// Nodes are known by the ports that they announce to clients.
type Refused = BTreeSet<u16>;

#[derive(Debug)]
pub(crate) struct Bus {
    refused: watch::Sender<Refused>,
    _listener: Listener,
    port: Port,
    _target: Port,
}

impl Bus {
    pub(crate) fn to(target: Port) -> Self {
        let (refused, changes) = watch::channel(Refused::new());
        let (port, address) = (Port::reserve(), target.address);
        let _listener = Listener::start(&port, move |peer| carry(peer, address, changes.clone()));
        Self { refused, _listener, port, _target: target }
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.number()
    }

    /// Closes the connections that `node` has made, and those that it will.
    pub(crate) fn refuse(&self, node: &Node) {
        self.refused.send_modify(|refused| refused.extend([node.relay.port()]));
    }

    pub(crate) fn heal(&self) {
        self.refused.send_modify(Refused::clear);
    }
}

async fn carry(
    mut peer: TcpStream,
    target: SocketAddr,
    mut refused: watch::Receiver<Refused>,
) -> io::Result<()> {
    let (sender, opening) = read_until_signed(&mut peer).await?;
    let carrying = async {
        let mut node = TcpStream::connect(target).await?;
        node.set_nodelay(true)?;
        node.write_all(&opening).await?;
        copy_bidirectional(&mut peer, &mut node).await.map(drop)
    };
    tokio::select! {
        biased;
        _ = refused.wait_for(|refused| refused.contains(&sender)) => Ok(()),
        ended = carrying => ended,
    }
}

/// Returns the sender's port and all that was read. Valkey's light messages have 0 in its place.
async fn read_until_signed(peer: &mut TcpStream) -> io::Result<(u16, Vec<u8>)> {
    let mut opening = Vec::new();
    loop {
        let mut header = [0; 12];
        peer.read_exact(&mut header).await?;
        opening.extend(header);
        let [_, _, _, _, length @ .., _, _, high, low] = header;
        match u16::from_be_bytes([high, low]) {
            0 => {
                let rest = u64::from(u32::from_be_bytes(length)).saturating_sub(12);
                peer.take(rest).read_to_end(&mut opening).await?;
            }
            sender => return Ok((sender, opening)),
        }
    }
}
