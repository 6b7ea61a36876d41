//! Opening sockets.

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisResult};

use super::address::Address;
use crate::config::TlsFiles;
use crate::error::{Result, invalid};

/// How to reach any node of one sort: the credentials, the database and TLS.
#[derive(Clone)]
pub(super) enum Dialer {
    Socket(Box<ConnectionInfo>),
    #[cfg(feature = "memory")]
    Memory(redbaton_memory::Server),
}

impl Dialer {
    pub(super) fn new(info: &ConnectionInfo, tls: &TlsFiles) -> Result<Self> {
        match info.addr() {
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { .. } => {
                Ok(Self::Socket(Box::new(with_certificates(info.clone(), tls)?)))
            }
            _ if tls.ca.is_some() || tls.cert.is_some() || tls.key.is_some() => {
                Err(invalid!("tls_ca, tls_cert and tls_key need a rediss:// URL"))
            }
            _ => Ok(Self::Socket(Box::new(info.clone()))),
        }
    }

    /// The address that the URL gave.
    pub(super) fn address(&self) -> Address {
        match self {
            Self::Socket(info) => info.addr().into(),
            #[cfg(feature = "memory")]
            Self::Memory(server) => Address { host: server.url().into(), port: None, term: None },
        }
    }

    pub(super) async fn dial(
        &self,
        to: &Address,
        config: AsyncConnectionConfig,
    ) -> RedisResult<MultiplexedConnection> {
        match self {
            Self::Socket(info) => {
                let mut address = info.addr().clone();
                if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
                    &mut address
                {
                    (*host, *port) = (to.host.to_string(), to.port.unwrap_or(*port));
                }
                let client = redis::Client::open((**info).clone().set_addr(address))?;
                client.get_multiplexed_async_connection_with_config(&config).await
            }
            #[cfg(feature = "memory")]
            Self::Memory(server) => {
                let settings = redis::RedisConnectionInfo::default()
                    .set_protocol(redis::ProtocolVersion::RESP3)
                    .set_skip_set_lib_name();
                let (connection, pump) =
                    MultiplexedConnection::new_with_config(&settings, server.connect()?, config)
                        .await?;
                tokio::spawn(pump);
                Ok(connection)
            }
        }
    }
}

#[cfg(feature = "tls")]
fn with_certificates(info: ConnectionInfo, files: &TlsFiles) -> Result<ConnectionInfo> {
    // This fails if the program has chosen a provider already, and then its choice stands.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let read = |name: &str, path: &Option<String>| {
        let Some(path) = path else { return Ok(None) };
        std::fs::read(path).map(Some).map_err(|error| invalid!("{name} {path:?}: {error}"))
    };
    let client_tls = match (read("tls_cert", &files.cert)?, read("tls_key", &files.key)?) {
        (Some(client_cert), Some(client_key)) => {
            Some(redis::ClientTlsConfig { client_cert, client_key })
        }
        (None, None) => None,
        _ => return Err(invalid!("tls_cert and tls_key go together")),
    };
    let certificates = redis::TlsCertificates { client_tls, root_cert: read("tls_ca", &files.ca)? };
    let client = redis::Client::build_with_tls(info, certificates)
        .map_err(|error| invalid!("the TLS files cannot be used: {error}"))?;
    Ok(client.get_connection_info().clone())
}
