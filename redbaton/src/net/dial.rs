//! Opening sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::{RemoteHandle, select_ok};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisConnectionInfo, RedisResult,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};

use super::address::Address;
use crate::config::TlsFiles;
use crate::error::{Result, invalid};
use crate::executor::{Executor, Socket};

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) redis: MultiplexedConnection,
    /// Carries the bytes until the last clone is gone.
    _pump: Arc<RemoteHandle<()>>,
}

/// How to reach any node of one sort: the credentials, the database and TLS.
pub(super) struct Dialer {
    /// The address that the URL gave.
    pub(super) address: Address,
    route: Route,
    settings: RedisConnectionInfo,
    executor: Executor,
}

#[derive(Clone)]
enum Route {
    Tcp,
    #[cfg(feature = "tls")]
    Tls(tokio_rustls::TlsConnector),
    #[cfg(unix)]
    Unix(std::path::PathBuf),
    #[cfg(feature = "memory")]
    Memory(redbaton_memory::Server),
}

impl Dialer {
    pub(super) fn new(info: &ConnectionInfo, tls: &TlsFiles, executor: &Executor) -> Result<Self> {
        let route = match info.addr() {
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { insecure: false, .. } => {
                Route::Tls(super::tls::connector(tls)?)
            }
            ConnectionAddr::TcpTls { .. } => {
                return Err(invalid!("#insecure is not offered; name the server's CA with tls_ca"));
            }
            _ if tls.ca.is_some() || tls.cert.is_some() || tls.key.is_some() => {
                return Err(invalid!("tls_ca, tls_cert and tls_key need a rediss:// URL"));
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => Route::Unix(path.clone()),
            _ => Route::Tcp,
        };
        let (address, settings) = (info.addr().into(), info.redis_settings().clone());
        Ok(Self { address, route, settings, executor: executor.clone() })
    }

    #[cfg(feature = "memory")]
    pub(super) fn memory(server: &redbaton_memory::Server, executor: &Executor) -> Self {
        Self {
            address: Address { host: server.url().into(), port: None, term: None },
            route: Route::Memory(server.clone()),
            settings: RedisConnectionInfo::default()
                .set_protocol(redis::ProtocolVersion::RESP3)
                .set_skip_set_lib_name(),
            executor: executor.clone(),
        }
    }

    /// For connections that ask one question. RESP2 and database 0 need no greeting.
    pub(super) fn for_probes(&self) -> Self {
        Self {
            address: self.address.clone(),
            route: self.route.clone(),
            settings: self.settings.clone().set_protocol(redis::ProtocolVersion::RESP2).set_db(0),
            executor: self.executor.clone(),
        }
    }

    pub(super) fn gets_pushes(&self) -> bool {
        self.settings.protocol().supports_resp3()
    }

    pub(super) async fn dial(
        &self,
        to: &Address,
        config: AsyncConnectionConfig,
    ) -> RedisResult<Connection> {
        match &self.route {
            Route::Tcp => self.log_in(first_of(to, |at| self.tcp(at)).await?, config).await,
            #[cfg(feature = "tls")]
            Route::Tls(connector) => {
                let handshake = |at| async move {
                    let name = to.host.to_string().try_into().map_err(io::Error::other)?;
                    connector.connect(name, self.tcp(at).await?).await
                };
                self.log_in(first_of(to, handshake).await?, config).await
            }
            #[cfg(unix)]
            Route::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path).await?;
                self.log_in(self.executor.adopt(Box::new(stream)), config).await
            }
            #[cfg(feature = "memory")]
            Route::Memory(server) => self.log_in(server.connect_to(to.port)?, config).await,
        }
    }

    async fn tcp(&self, address: SocketAddr) -> io::Result<Socket> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(self.executor.adopt(Box::new(stream)))
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        config: AsyncConnectionConfig,
    ) -> RedisResult<Connection> {
        let (redis, pump) =
            MultiplexedConnection::new_with_config(&self.settings, stream, config).await?;
        Ok(Connection { redis, _pump: Arc::new(self.executor.spawn(pump)) })
    }
}

/// Tries all of a name's addresses at once, since one that is dead may never answer.
async fn first_of<S, F>(to: &Address, connect: impl Fn(SocketAddr) -> F) -> io::Result<S>
where
    F: Future<Output = io::Result<S>>,
{
    let addresses = lookup_host((&*to.host, to.port.unwrap_or_default())).await?;
    let attempts: Vec<_> = addresses.map(connect).map(Box::pin).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the name has no address"));
    }
    Ok(select_ok(attempts).await?.0)
}
