//! Loopback ports that stay reserved while their server is down.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

/// Below the range from which the kernel picks ports for outgoing connections.
const PORTS: Range<u32> = 20_000..32_000;
/// How far above a cluster node's port its bus is.
const BUS_OFFSET: u16 = 10_000;

/// A TCP port, reserved against every other rig by holding the UDP port of the same number.
#[derive(Debug)]
pub struct Port {
    pub(crate) address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Self {
        // Counting up keeps a finished test's stray reconnection away from a later test's server.
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let first = std::process::id().wrapping_mul(997);
        PORTS
            .map(|_| first.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed)))
            .find_map(|n| Self::claim((PORTS.start + n % PORTS.len() as u32) as u16).ok())
            .expect("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub(crate) fn reserve_with_bus() -> (Self, Self) {
        let with_port = |bus: Self| Some((Self::claim(bus.number() - BUS_OFFSET).ok()?, bus));
        PORTS.map(|_| Self::reserve()).find_map(with_port).expect("no loopback port is free")
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let _claim = UdpSocket::bind(address)?;
        // The probe never listens, so a copy in a half-spawned child cannot block the server.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _claim })
    }

    pub(crate) fn listen(&self) -> TcpListener {
        TcpListener::bind(self.address).expect("cannot listen on a reserved port")
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}
