//! An in-process server for testing code that uses [redbaton](https://docs.rs/redbaton).
//!
//! It runs the same Lua as Redis does, on Tokio's clock, so tests may pause time. Turn on
//! redbaton's `memory` feature and connect to `memory://`, or make a [`Server`] to inject faults:
//!
//! ```
//! let server = redbaton_memory::Server::new();
//! let url = server.url(); // for `redbaton::Client::connect`
//!
//! server.flush(); // holders lose their locks
//! server.stop(); // an outage begins
//! server.start();
//! ```
//!
//! It excludes only clients in the same process, and knows only the commands that redbaton sends.

mod engine;
mod pack;
mod resp;
mod script;
mod store;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::{fmt, io};

use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;

use crate::engine::Engine;

const SOCKET_BUFFER: usize = 256 * 1024;

static SERVERS: Mutex<BTreeMap<String, Weak<Mutex<Engine>>>> = Mutex::new(BTreeMap::new());

/// A handle to an in-process server, which lives as long as a handle or a client does.
#[derive(Clone)]
pub struct Server {
    name: String,
    engine: Arc<Mutex<Engine>>,
}

impl Server {
    /// Starts a server that nobody else uses.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::named(&format!("server-{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Returns the server behind `memory://<name>`, starting it if need be.
    pub fn named(name: &str) -> Self {
        let mut servers = SERVERS.lock();
        let engine = servers.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let engine = Arc::new(Mutex::new(Engine::new()));
            servers.retain(|_, engine| engine.strong_count() > 0);
            servers.insert(name.to_owned(), Arc::downgrade(&engine));
            engine
        });
        Self { name: name.to_owned(), engine }
    }

    /// Returns the server behind a bare `memory://`.
    ///
    /// Each Tokio runtime has its own, since tests that run side by side have clocks of their own.
    pub fn current() -> Self {
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => Self::named(&format!("runtime-{}", runtime.id())),
            Err(_) => Self::named("process"),
        }
    }

    /// Returns the URL by which clients in this process reach the server.
    pub fn url(&self) -> String {
        format!("memory://{}", self.name)
    }

    /// Opens a connection that speaks RESP3.
    ///
    /// # Errors
    ///
    /// Fails while the server is [stopped](Self::stop).
    ///
    /// # Panics
    ///
    /// Panics outside a Tokio runtime.
    pub fn connect(&self) -> io::Result<DuplexStream> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let connection = self.engine.lock().accept(outbox)?;
        let (near, far) = tokio::io::duplex(SOCKET_BUFFER);
        tokio::spawn(serve(Arc::clone(&self.engine), connection, far, outgoing));
        Ok(near)
    }

    /// Returns an id for a new client. Unlike random ones, these make every run of a test alike.
    pub fn client_id(&self) -> u64 {
        let mut engine = self.engine.lock();
        engine.clients += 1;
        engine.clients
    }

    /// Loses all data, like `FLUSHALL`.
    ///
    /// Every holder hears of its loss at its next renewal, and a grace precedes the next grant.
    pub fn flush(&self) {
        self.engine.lock().flush();
    }

    /// Loses all data, scripts and connections, like a restart without persistence.
    pub fn restart(&self) {
        self.engine.lock().restart();
    }

    /// Begins an outage: closes all connections and refuses new ones. Data is kept.
    pub fn stop(&self) {
        self.engine.lock().stop();
    }

    /// Ends an outage.
    pub fn start(&self) {
        self.engine.lock().start();
    }

    /// Counts the fields of the hash at `key`, for finding leaks.
    pub fn fields(&self, key: &str) -> usize {
        self.engine.lock().fields(key.as_bytes())
    }
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name).finish_non_exhaustive()
    }
}

async fn serve(
    engine: Arc<Mutex<Engine>>,
    connection: u64,
    socket: DuplexStream,
    mut outgoing: mpsc::UnboundedReceiver<Vec<u8>>,
) {
    let (reader, mut writer) = tokio::io::split(socket);
    let read = async {
        let mut reader = BufReader::new(reader);
        while let Ok(command) = resp::read_command(&mut reader).await {
            engine.lock().execute(connection, &command);
        }
    };
    let write = async {
        while let Some(bytes) = outgoing.recv().await
            && writer.write_all(&bytes).await.is_ok()
        {}
    };
    tokio::select! {
        biased;
        () = write => {}
        () = read => {}
    }
    engine.lock().hang_up(connection);
}
