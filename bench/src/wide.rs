//! The mutex in unusual shapes and on every topology, with the `SET NX` lock for scale.

use anyhow::Result;
use rig::{Cluster, Pair, Relay, Sentinels};

use crate::Bench;
use crate::comparison::Comparison;
use crate::contender::Contender::{self, Async, MultiThread, SetNx};
use crate::job::Names::{New, Own, Shared, Skewed};
use crate::job::Shape;
use crate::primitive::Primitive::Mutex;
use crate::race::Track;
use crate::site::Site;

/// The rig's Sentinel groups and clusters are reached through a relay, which costs a hop.
#[derive(Clone, Copy)]
enum Topology {
    Replica,
    Relayed,
    Sentinel,
    Cluster,
}

pub(crate) fn compare(bench: &Bench) -> Result<usize> {
    let mut comparison = Comparison::new(bench, "Wide", "SET NX", Contender::is_peer);
    let (apart, crowd) = (Shape::new(4, 64, Own), Shape::new(4, 16, Shared(1)));
    let name = |label, shape: Shape| format!("{label}; {}", shape.describe());

    let mut track = Track::new(bench, bench.site());
    for (label, shape) in [
        ("usual", apart),
        ("usual", Shape::new(4, 64, Shared(100))),
        ("usual", crowd),
        ("churn", Shape::new(4, 64, New)),
        ("skewed names", Shape::new(4, 64, Skewed(1000))),
        ("long names", apart.padded_to(1000)),
        ("10x names", Shape::new(4, 640, Own)),
        ("10x names", Shape::new(4, 64, Shared(1000))),
        ("10x waiters", Shape::new(4, 160, Shared(1))),
        ("10x clients", Shape::new(40, 64, Own)),
        ("10x clients", Shape::new(40, 16, Shared(1))),
    ] {
        let contenders = [Async(Mutex), MultiThread(Mutex), SetNx];
        comparison.add(&mut track, &name(label, shape), shape, &contenders)?;
    }

    for (label, topology, contenders) in [
        ("with a replica", Topology::Replica, &[Async(Mutex), SetNx][..]),
        ("one server, relayed", Topology::Relayed, &[Async(Mutex)]),
        ("Sentinel, relayed", Topology::Sentinel, &[Async(Mutex), SetNx]),
        ("cluster of 3 shards, relayed", Topology::Cluster, &[Async(Mutex)]),
    ] {
        let rows = [apart, crowd].map(|shape| (name(label, shape), shape));
        if rows.iter().any(|(row, _)| comparison.table.wants(row)) {
            topology.serve(bench, |site| {
                let mut track = Track::new(bench, site);
                rows.iter().try_for_each(|(row, shape)| {
                    comparison.add(&mut track, row, *shape, contenders).map(drop)
                })
            })?;
        }
    }
    Ok(comparison.table.rows)
}

impl Topology {
    /// The servers run only during `work`, as even idle ones talk to each other.
    fn serve<T>(self, bench: &Bench, work: impl FnOnce(Site) -> T) -> T {
        match self {
            Self::Replica => work(Site::single(Pair::start().primary())),
            Self::Relayed => {
                let relay = Relay::to(&bench.server);
                work(Site::at(relay.url(), vec![&bench.server]))
            }
            Self::Sentinel => {
                let group = Sentinels::start();
                let primary = group.primary();
                work(Site { peer_url: primary.relay.url(), ..Site::at(group.url(), vec![primary]) })
            }
            Self::Cluster => {
                let cluster = Cluster::start();
                let primaries = cluster.primaries().into_iter().map(|node| &**node).collect();
                work(Site::at(cluster.url(), primaries))
            }
        }
    }
}
