//! Throwaway servers and a fault proxy for tests and benchmarks.
//!
//! Everything listens on loopback, works with or without a Tokio runtime, panics on failure and
//! stops when dropped.

mod engine;
mod frame;
mod link;
mod port;
mod process;
mod proxy;
mod server;

pub use proxy::Proxy;
pub use server::Server;
