//! The network between clients and a server.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use crate::engine::Engine;
use crate::{Server, resp};

const SOCKET_BUFFER: usize = 256 * 1024;

/// Another address for a [`Server`], whose faults affect only the clients that use it.
#[derive(Clone, Debug)]
pub struct Route(pub(crate) Server);

impl Route {
    /// Returns the URL by which clients take this route.
    pub fn url(&self) -> String {
        self.0.url()
    }

    /// Delays each request and each reply by this much.
    pub fn delay(&self, each_way: Duration) {
        self.change(|state| state.delay = each_way);
    }

    /// Holds back requests on the connections that are open now.
    pub fn hold_requests(&self) {
        self.change(|state| state.requests_held = state.opened);
    }

    /// Holds back replies and messages on the connections that are open now.
    pub fn hold_replies(&self) {
        self.change(|state| state.replies_held = state.opened);
    }

    /// Delivers what was held back.
    pub fn resume(&self) {
        self.change(|state| (state.requests_held, state.replies_held) = (0, 0));
    }

    /// Closes the open connections. Their replies are lost, but their requests still arrive.
    pub fn cut(&self) {
        self.change(|state| state.cut = state.opened);
    }

    /// Drops the open connections with all that they carry and refuses new ones, or stops refusing.
    pub fn refuse(&self, on: bool) {
        self.change(|state| {
            state.refusing = on;
            if on {
                state.dropped = state.opened;
            }
        });
    }

    /// Leads later connections to `server`. With a [fork](Server::fork), that is a failover.
    pub fn point_at(&self, server: &Server) {
        let engine = server.path.engine();
        self.change(|state| state.engine = engine);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.path.state.lock());
        self.0.path.changed.notify_waiters();
    }
}

/// What a `memory://` name stands for.
pub(crate) struct Path {
    state: Mutex<State>,
    /// A `watch` channel would wake its receivers in random order, and no run could be replayed.
    changed: Notify,
}

/// Connections are numbered from 1, and each fault applies to those up to some number.
struct State {
    engine: Arc<Mutex<Engine>>,
    /// The ways to other nodes, by port, of those who came this way.
    peers: BTreeMap<u16, Weak<Path>>,
    delay: Duration,
    refusing: bool,
    opened: u64,
    requests_held: u64,
    replies_held: u64,
    cut: u64,
    dropped: u64,
}

impl Path {
    pub(crate) fn to(engine: Arc<Mutex<Engine>>) -> Self {
        let state = State {
            engine,
            peers: BTreeMap::new(),
            delay: Duration::ZERO,
            refusing: false,
            opened: 0,
            requests_held: 0,
            replies_held: 0,
            cut: 0,
            dropped: 0,
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub(crate) fn engine(&self) -> Arc<Mutex<Engine>> {
        Arc::clone(&self.state.lock().engine)
    }

    pub(crate) fn peer(&self, port: u16) -> Option<Arc<Self>> {
        self.state.lock().peers.get(&port)?.upgrade()
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn add_peer(&self, port: u16, peer: &Arc<Self>) {
        self.state.lock().peers.insert(port, Arc::downgrade(peer));
    }

    pub(crate) fn connect(self: Arc<Self>) -> io::Result<DuplexStream> {
        let mut state = self.state.lock();
        if state.refusing {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        state.opened += 1;
        let (number, engine) = (state.opened, Arc::clone(&state.engine));
        drop(state);

        let (outbox, mut outgoing) = mpsc::unbounded_channel();
        let connection = engine.lock().accept(outbox)?;
        let (near, far) = tokio::io::duplex(SOCKET_BUFFER);
        let (reader, mut writer) = tokio::io::split(far);
        tokio::spawn(async move {
            // Requests are taken in as they are sent, so that their delays run side by side.
            let (inbox, mut incoming) = mpsc::unbounded_channel();
            let receive = async move {
                let mut reader = BufReader::new(reader);
                while let Ok(command) = resp::read_command(&mut reader).await {
                    let _ = inbox.send((Instant::now(), command));
                }
            };
            let execute = async {
                while let Some((sent, command)) = incoming.recv().await {
                    self.carry(sent, |state| number > state.requests_held).await;
                    Engine::serve(&engine, connection, &command);
                }
            };
            let read = async { tokio::join!(biased; receive, execute) };
            let write = async {
                let deliver = async {
                    while let Some((sent, bytes)) = outgoing.recv().await {
                        self.carry(sent, |state| number > state.replies_held).await;
                        let _ = writer.write_all(&bytes).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = self.until(|state| number <= state.cut) => {}
                    () = deliver => {}
                }
                let _ = writer.shutdown().await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = self.until(|state| number <= state.dropped) => {}
                _ = read => {}
                () = write => {}
            }
            engine.lock().hang_up(connection);
        });
        Ok(near)
    }

    async fn carry(&self, sent: Instant, is_clear: impl Fn(&State) -> bool) {
        let left = self.state.lock().delay.saturating_sub(sent.elapsed());
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        self.until(is_clear).await;
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }
}
