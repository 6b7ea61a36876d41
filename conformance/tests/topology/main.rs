//! Replicas, Sentinel, Cluster and the restrictions of hosted services, on real servers.

#[cfg(target_os = "linux")]
mod clocks;
mod cluster;
mod contest;
mod hosted;
mod one_address;
mod permissions;
mod primitives;
mod sentinel;
mod support;
mod tls;
