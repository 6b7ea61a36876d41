//! Replicas, Sentinel, Cluster and the restrictions of hosted services, on real servers.

#[cfg(target_os = "linux")]
mod clocks;
mod cluster;
mod confirmation;
mod contest;
mod exclusion;
mod hosted;
mod init;
mod lasting;
mod mixed_urls;
mod moving_address;
mod old_snapshot;
mod one_address;
mod permissions;
mod primitives;
mod roll_back;
mod sentinel;
#[cfg(target_os = "linux")]
mod server_clock;
mod split_cluster;
#[cfg(target_os = "linux")]
mod stored;
mod support;
mod tls;
#[cfg(target_os = "linux")]
mod tokens;
