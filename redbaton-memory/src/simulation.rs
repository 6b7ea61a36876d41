//! What it takes to build replication, Sentinel and Cluster around a server, from outside.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::store::Hash;
use crate::{Route, Server};

#[doc(hidden)]
impl Server {
    /// Has `front` answer every command, given the connection's number, with an encoded reply.
    pub fn intercept(&self, front: impl Fn(u64, &[Vec<u8>]) -> Vec<u8> + Send + Sync + 'static) {
        self.path.engine().lock().front = Some(Arc::new(front));
    }

    /// Runs a command that was intercepted.
    pub fn execute(&self, connection: u64, command: &[Vec<u8>]) -> Vec<u8> {
        self.path.engine().lock().execute(connection, command).encode()
    }

    /// Lends the hashes, by key.
    pub fn with_data<T>(&self, work: impl FnOnce(&mut BTreeMap<Vec<u8>, Hash>) -> T) -> T {
        work(&mut self.path.engine().lock().store.lock().hashes)
    }

    /// Sets these sections of `INFO`. Flushes are still counted among the commands.
    pub fn set_info(&self, replication: String, stats: String, commands: String) {
        let engine = self.path.engine();
        let engine = engine.lock();
        let info = &mut engine.store.lock().info;
        (info.replication, info.stats, info.commands) = (replication, stats, commands);
    }

    /// Sets the clock.
    pub fn set_time(&self, since_epoch: Duration) {
        self.path.engine().lock().change_time(|_| since_epoch);
    }
}

#[doc(hidden)]
impl Route {
    /// Lets the clients of this route's URL reach `port` by `peer`, for as long as that exists.
    pub fn add_peer(&self, port: u16, peer: &Self) {
        self.0.path.add_peer(port, &peer.0.path);
    }
}
