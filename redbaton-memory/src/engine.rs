//! Connections and the commands that only they may send.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::info::Info;
use crate::resp::Reply;
use crate::script::Scripts;
use crate::store::{Outbox, Store};

/// Answers a connection's commands in the engine's place.
type Front = Arc<dyn Fn(u64, &[Vec<u8>]) -> Vec<u8> + Send + Sync>;

pub(crate) struct Engine {
    pub(crate) front: Option<Front>,
    pub(crate) store: Arc<Mutex<Store>>,
    scripts: Scripts,
    accepted: u64,
    /// Shared with forks, since clients move between them.
    pub(crate) clients: Arc<AtomicU64>,
    pub(crate) pristine: bool,
    stopped: bool,
}

impl Engine {
    pub(crate) fn new() -> Self {
        Self::with(Store::new(), Arc::default(), true)
    }

    pub(crate) fn fork(&self) -> Self {
        Self::with(self.store.lock().fork(), Arc::clone(&self.clients), false)
    }

    fn with(store: Store, clients: Arc<AtomicU64>, pristine: bool) -> Self {
        let store = Arc::new(Mutex::new(store));
        let scripts = Scripts::new(&store).expect("a fresh Lua state takes its globals");
        Self { front: None, store, scripts, accepted: 0, clients, pristine, stopped: false }
    }

    pub(crate) fn accept(&mut self, outbox: Outbox) -> io::Result<u64> {
        if self.stopped {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        self.accepted += 1;
        self.store.lock().connections.insert(self.accepted, outbox);
        Ok(self.accepted)
    }

    pub(crate) fn hang_up(&mut self, connection: u64) {
        let mut store = self.store.lock();
        store.connections.remove(&connection);
        store.listeners.retain(|_, listener| *listener != connection);
    }

    pub(crate) fn serve(this: &Mutex<Self>, connection: u64, command: &[Vec<u8>]) {
        let mut engine = this.lock();
        if command.is_empty() || !engine.store.lock().connections.contains_key(&connection) {
            return;
        }
        let reply = match engine.front.clone() {
            // The front may pass the command on.
            Some(front) => MutexGuard::unlocked(&mut engine, || front(connection, command)),
            None => engine.execute(connection, command).encode(),
        };
        engine.store.lock().send(connection, reply);
    }

    pub(crate) fn execute(&mut self, connection: u64, command: &[Vec<u8>]) -> Reply {
        match (&command[0].to_ascii_uppercase()[..], &command[1..]) {
            (b"HELLO", _) => Reply::Array(["mode", "standalone"].map(Reply::text).into()),
            (b"PING", []) => Reply::text("PONG"),
            (b"WAIT", [_, _]) => Reply::Integer(0),
            (verb @ (b"SUBSCRIBE" | b"SSUBSCRIBE"), [channel]) => {
                self.store.lock().listeners.insert(channel.clone(), connection);
                let verb = Reply::text(verb.to_ascii_lowercase());
                Reply::Push(vec![verb, Reply::text(channel), Reply::Integer(1)])
            }
            (b"SCRIPT", [verb, source]) if verb == b"LOAD" => self.scripts.load(source),
            (b"SCRIPT", [verb]) if verb == b"FLUSH" => {
                self.scripts.flush();
                Reply::text("OK")
            }
            (b"EVALSHA", [digest, _, key, args @ ..]) => self.scripts.run(digest, key, args),
            (b"FLUSHALL", _) => {
                self.flush();
                Reply::text("OK")
            }
            (name, args) => self.store.lock().call(name, args),
        }
    }

    pub(crate) fn flush(&mut self) {
        self.pristine = false;
        let mut store = self.store.lock();
        store.hashes.clear();
        store.info.flushes += 1;
    }

    pub(crate) fn restart(&mut self) {
        self.stop();
        self.flush();
        self.scripts.flush();
        self.store.lock().info = Info::new();
        self.start();
    }

    pub(crate) fn stop(&mut self) {
        self.stopped = true;
        let mut store = self.store.lock();
        store.connections.clear();
        store.listeners.clear();
    }

    pub(crate) fn start(&mut self) {
        self.stopped = false;
    }

    pub(crate) fn change_time(&mut self, change: impl FnOnce(Duration) -> Duration) {
        let mut store = self.store.lock();
        let time = change(store.time());
        store.set_time(time);
    }

    pub(crate) fn fields(&self, key: &[u8]) -> usize {
        self.store.lock().hashes.get(key).map_or(0, |hash| hash.len())
    }
}
