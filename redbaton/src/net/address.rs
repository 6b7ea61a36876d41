use std::fmt;
use std::sync::Arc;

use redis::ConnectionAddr;

/// Where a node listens. A unix socket or an in-process server has no port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(super) host: Arc<str>,
    pub(super) port: Option<u16>,
    /// The Sentinels' number for a primary's term of office. One that was deposed and reinstated
    /// may know of neither, so each term counts as another node.
    pub(crate) term: Option<u32>,
}

impl Address {
    /// An address that this node reported. An empty host stands for its own.
    pub(super) fn peer(&self, host: &str, port: u16) -> Self {
        let host = if host.is_empty() { Arc::clone(&self.host) } else { host.into() };
        Self { host, port: Some(port), term: None }
    }

    pub(crate) fn resolve(&self, host_and_port: &str) -> Option<Self> {
        let (host, port) = host_and_port.rsplit_once(':')?;
        Some(self.peer(host, port.parse().ok()?))
    }
}

impl From<&ConnectionAddr> for Address {
    fn from(address: &ConnectionAddr) -> Self {
        match address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Self { host: host.as_str().into(), port: Some(*port), term: None }
            }
            path => Self { host: path.to_string().into(), port: None, term: None },
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}
