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
//!
//! let route = server.route(); // has a URL of its own
//! route.refuse(true); // only its clients are cut off
//! ```
//!
//! It excludes only clients in the same process, and knows only the commands that redbaton sends.

mod engine;
mod info;
mod pack;
mod resp;
mod route;
mod script;
#[cfg(feature = "simulation")]
mod simulation;
mod store;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use tokio::io::DuplexStream;

use crate::engine::Engine;
use crate::route::Path;
pub use crate::route::Route;

static PATHS: Mutex<BTreeMap<String, Weak<Path>>> = Mutex::new(BTreeMap::new());

/// A handle to an in-process server, which lives as long as a handle or a client does.
#[derive(Clone)]
pub struct Server {
    name: String,
    path: Arc<Path>,
}

impl Server {
    /// Starts a server that nobody else uses.
    pub fn new() -> Self {
        Self::unique(Arc::new(Mutex::new(Engine::new())))
    }

    /// Returns the server behind `memory://<name>`, starting it if need be.
    pub fn named(name: &str) -> Self {
        Self::find_or_add(name.to_owned(), || Arc::new(Mutex::new(Engine::new())))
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

    /// Opens a connection that speaks RESP3. Text and numbers look the same to a RESP2 caller.
    ///
    /// # Errors
    ///
    /// Fails while the server is [stopped](Self::stop).
    ///
    /// # Panics
    ///
    /// Panics outside a Tokio runtime.
    pub fn connect(&self) -> io::Result<DuplexStream> {
        Arc::clone(&self.path).connect()
    }

    /// Connects to another node of a simulated deployment, or to this one if there is no port.
    #[doc(hidden)]
    pub fn connect_to(&self, port: Option<u16>) -> io::Result<DuplexStream> {
        match port {
            Some(port) => self.path.peer(port).ok_or(io::ErrorKind::ConnectionRefused)?.connect(),
            None => self.connect(),
        }
    }

    /// Returns an id for a new client. Unlike random ones, these make every run of a test alike.
    pub fn client_id(&self) -> u64 {
        self.path.engine().lock().clients.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Whether the server has never lost data, so that a missing namespace is really new.
    pub fn is_pristine(&self) -> bool {
        self.path.engine().lock().pristine
    }

    /// Returns a new way to reach this server, on which traffic can be delayed, held and cut.
    pub fn route(&self) -> Route {
        Route(Self::unique(self.path.engine()))
    }

    /// Starts another server with a copy of the data, like a replica that stops following now.
    pub fn fork(&self) -> Self {
        let engine = self.path.engine().lock().fork();
        Self::unique(Arc::new(Mutex::new(engine)))
    }

    /// Loses all data, like `FLUSHALL`.
    ///
    /// Every holder hears of its loss at its next renewal, and a grace precedes the next grant.
    pub fn flush(&self) {
        self.path.engine().lock().flush();
    }

    /// Loses all data, scripts and connections, like a restart without persistence.
    pub fn restart(&self) {
        self.path.engine().lock().restart();
    }

    /// Begins an outage: closes all connections and refuses new ones. Data is kept.
    pub fn stop(&self) {
        self.path.engine().lock().stop();
    }

    /// Ends an outage.
    pub fn start(&self) {
        self.path.engine().lock().start();
    }

    /// Steps the server's clock forward. Tokio's clock, and so the clients', is not affected.
    pub fn step_clock_forward(&self, by: Duration) {
        self.path.engine().lock().change_time(|time| time.saturating_add(by));
    }

    /// Steps the server's clock back, though not past the Unix epoch.
    pub fn step_clock_back(&self, by: Duration) {
        self.path.engine().lock().change_time(|time| time.saturating_sub(by));
    }

    /// Counts the fields of the hash at `key`, for finding leaks.
    pub fn fields(&self, key: &str) -> usize {
        self.path.engine().lock().fields(key.as_bytes())
    }

    fn unique(engine: Arc<Mutex<Engine>>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::find_or_add(format!("server-{}", NEXT.fetch_add(1, Ordering::Relaxed)), || engine)
    }

    fn find_or_add(name: String, engine: impl FnOnce() -> Arc<Mutex<Engine>>) -> Self {
        let mut paths = PATHS.lock();
        let path = paths.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let path = Arc::new(Path::to(engine()));
            paths.retain(|_, path| path.strong_count() > 0);
            paths.insert(name.clone(), Arc::downgrade(&path));
            path
        });
        Self { name, path }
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
