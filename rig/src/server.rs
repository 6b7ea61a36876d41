//! The server under test.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use parking_lot::Mutex;
use redis::{Connection, FromRedisValue, InfoDict, RedisResult};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::engine::Engine;
use crate::port::Port;
use crate::process::{Launch, Process};
use crate::{Proxy, clock};

const CHOICE: &str = "REDBATON_TEST_SERVER";
const MEMORY: &str = "memory";
const QUERY_LIMIT: Duration = Duration::from_secs(60);

thread_local! {
    static THREADS_CHOICE: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

/// A private server with an empty directory and no persistence.
#[derive(Debug)]
pub struct Server {
    backend: Backend,
    port: Port,
    dir: TempDir,
}

#[derive(Debug)]
enum Backend {
    Real(Launch, Mutex<Option<Process>>),
    Memory(Engine),
}

impl Backend {
    fn real(launch: Launch, port: &Port, dir: &Path) -> Self {
        let process = launch.start(port, dir);
        Self::Real(launch, Mutex::new(Some(process)))
    }
}

impl Server {
    /// Starts what `REDBATON_TEST_SERVER` names: a binary or `memory`. Unset, it means the first
    /// `redis-server` or `valkey-server` on `PATH`.
    pub fn start() -> Self {
        if env::var_os(CHOICE).is_some_and(|choice| choice == MEMORY) {
            Self::new(Port::reserve(), |port, _| Backend::Memory(Engine::serve(port)))
        } else {
            Self::real(&[])
        }
    }

    /// Chooses the binary for the real servers that this thread starts, whatever the environment
    /// says.
    pub fn choose(binary: &Path) {
        THREADS_CHOICE.set(Some(binary.to_owned()));
    }

    /// Starts the chosen binary, or the one on `PATH` if `memory` is chosen, with extra arguments.
    pub fn real(args: &[&str]) -> Self {
        Self::from_binary(&chosen_binary(), args)
    }

    /// As [`real`](Self::real), on `port` and with a configuration file, which Sentinels rewrite.
    pub fn configured(port: Port, config: &str, args: &[&str]) -> Self {
        let mut launch = Launch::new(&chosen_binary(), args);
        let file = *launch.config_file.insert("server.conf");
        Self::new(port, |port, dir| {
            fs::write(dir.join(file), config).expect("cannot write the configuration");
            launch.preload = Some(clock::install(dir));
            Backend::real(launch, port, dir)
        })
    }

    /// Starts `binary` with extra arguments.
    pub fn from_binary(binary: &Path, args: &[&str]) -> Self {
        let launch = Launch::new(binary, args);
        Self::new(Port::reserve(), |port, dir| Backend::real(launch, port, dir))
    }

    fn new(port: Port, start: impl FnOnce(&Port, &Path) -> Backend) -> Self {
        let dir = TempDir::with_prefix("redbaton-").expect("cannot create a directory");
        let backend = start(&port, dir.path());
        Self { backend, port, dir }
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// As [`url`](Self::url), except that the engine is reached by its `memory://` URL.
    pub fn direct_url(&self) -> String {
        match &self.backend {
            Backend::Real(..) => self.url(),
            Backend::Memory(engine) => engine.server.url(),
        }
    }

    /// The TCP port, which a restart keeps.
    pub fn port(&self) -> u16 {
        self.port.address.port()
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// The working directory, which a restart keeps.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The process id of a real server.
    pub fn pid(&self) -> u32 {
        self.with_process(Process::id)
    }

    /// Starts a fault proxy in front of this server.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.port.address)
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        match self.try_query(words) {
            Ok(reply) => reply,
            Err(error) => panic!("{words:?} failed: {error}"),
        }
    }

    /// Runs a command on a new connection.
    pub fn try_query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(words).query(&mut self.connect()?)
    }

    /// Opens a connection, as the default user with no password.
    pub fn connect(&self) -> RedisResult<Connection> {
        let client = redis::Client::open(format!("{}?protocol=resp3", self.url()))?;
        let connection = client.get_connection_with_timeout(QUERY_LIMIT)?;
        connection.set_read_timeout(Some(QUERY_LIMIT))?;
        Ok(connection)
    }

    /// Reads an integer from `INFO section`.
    #[track_caller]
    pub fn info_number(&self, section: &str, field: &str) -> u64 {
        match self.query::<InfoDict>(&["INFO", section]).get(field) {
            Some(number) => number,
            None => panic!("INFO {section} has no integer named {field}"),
        }
    }

    /// Loses all data and keeps connections open.
    pub fn flush(&self) {
        match &self.backend {
            Backend::Real(..) => self.query(&["FLUSHALL"]),
            Backend::Memory(engine) => engine.server.flush(),
        }
    }

    /// Kills the server and starts it again.
    pub fn restart(&self) {
        match &self.backend {
            Backend::Real(..) => {
                self.stop();
                self.start_again();
            }
            Backend::Memory(engine) => engine.server.restart(),
        }
    }

    /// Begins an outage. A real server is killed; the engine keeps its data.
    pub fn stop(&self) {
        match &self.backend {
            Backend::Real(_, process) => *process.lock() = None,
            Backend::Memory(engine) => engine.server.stop(),
        }
    }

    /// Ends the outage that [`stop`](Self::stop) began.
    pub fn start_again(&self) {
        match &self.backend {
            Backend::Real(launch, process) => {
                let mut process = process.lock();
                assert!(process.is_none(), "the server is already running");
                *process = Some(launch.start(&self.port, self.dir()));
            }
            Backend::Memory(engine) => engine.server.start(),
        }
    }

    /// Suspends a real server, leaving its connections open.
    pub fn freeze(&self) {
        self.with_process(|process| process.signal(Signal::STOP));
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.with_process(|process| process.signal(Signal::CONT));
    }

    fn with_process<T>(&self, action: impl FnOnce(&Process) -> T) -> T {
        match &self.backend {
            Backend::Real(_, process) => action(process.lock().as_ref().expect("it is stopped")),
            Backend::Memory(_) => panic!("the engine has no process: use Server::real"),
        }
    }
}

fn chosen_binary() -> PathBuf {
    let named = || env::var_os(CHOICE).filter(|choice| choice != MEMORY).map(PathBuf::from);
    THREADS_CHOICE.with_borrow(Clone::clone).or_else(named).unwrap_or_else(on_path)
}

fn on_path() -> PathBuf {
    which::which("redis-server")
        .or_else(|_| which::which("valkey-server"))
        .expect("no redis-server or valkey-server on PATH; `cargo xtask test` installs one")
}
