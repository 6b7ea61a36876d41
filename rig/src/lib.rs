//! Throwaway servers and a fault proxy for tests and benchmarks.
//!
//! Everything listens on loopback, works with or without a Tokio runtime, panics on failure and
//! stops when dropped.

mod bus;
mod clock;
mod cluster;
mod engine;
mod frame;
mod link;
mod listener;
mod migration;
mod node;
mod pair;
mod partition;
mod port;
mod process;
mod proxy;
mod relay;
mod sentinels;
mod server;
mod wait;

pub use cluster::Cluster;
pub use migration::Migration;
pub use node::Node;
pub use pair::Pair;
pub use partition::{Callers, Way};
pub use port::Port;
pub use proxy::Proxy;
pub use relay::Relay;
pub use sentinels::Sentinels;
pub use server::Server;
pub use wait::wait_until;
