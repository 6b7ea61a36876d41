//! A client's machine: its own route to each server, and the faults that strike it alone.

use std::time::Duration;

use fastrand::Rng;
use redbaton_memory::Route;

use super::world::World;
use super::{LEASE, pause, pick, up_to};
use crate::history::Journal;

#[derive(Clone, Copy, Debug)]
enum ClientFault {
    Cut,
    LateRequests,
    RequestsAfterReconnect,
    LateReplies,
    LostReplies,
    Partition,
    Outage,
    Latency,
    KillClient,
}

#[derive(Clone)]
pub(super) struct Host {
    /// The route that its URL names.
    pub(super) entry: Route,
    routes: Vec<Route>,
}

impl Host {
    /// A host whose URL leads to `port`. It learns of no other server unless that one tells it.
    pub(super) fn new(world: &World, port: usize, rng: &mut Rng) -> Self {
        let mut routes: Vec<_> = world.servers().map(|server| server.route()).collect();
        let entry = routes[port].clone();
        for (port, route) in routes.iter().enumerate() {
            route.delay(up_to(rng, Duration::from_millis(2)));
            entry.add_peer(port as u16, route);
        }
        if !world.witnesses().contains(&port) {
            routes = vec![entry.clone()];
        }
        Self { entry, routes }
    }

    pub(super) fn reconnect(&self) {
        self.routes.iter().for_each(Route::cut);
    }

    /// Nothing more gets out, so that dropping its client is like killing it.
    pub(super) fn cut_off(&self) {
        self.routes.iter().for_each(|route| route.refuse(true));
    }

    /// Returns whether the client is still alive. If `partly`, a fault may spare some routes.
    pub(super) async fn trouble(&self, journal: &Journal, partly: bool, mut rng: Rng) -> bool {
        use ClientFault::*;
        let faults = [
            Cut,
            LateRequests,
            RequestsAfterReconnect,
            LateReplies,
            LostReplies,
            Partition,
            Outage,
            Latency,
            KillClient,
        ];
        for _ in 0..rng.u8(..4) {
            pause(&mut rng, LEASE).await;
            let fault = pick(&mut rng, &faults);
            let mut routes = self.routes.clone();
            if partly && routes.len() > 1 && rng.bool() {
                rng.shuffle(&mut routes);
                routes.truncate(rng.usize(1..routes.len()));
            }
            let each = |act: &dyn Fn(&Route)| routes.iter().for_each(act);
            journal.fault(fault);
            match fault {
                Cut => each(&Route::cut),
                LateRequests | RequestsAfterReconnect => each(&Route::hold_requests),
                LateReplies | LostReplies => each(&Route::hold_replies),
                Partition => {
                    each(&Route::hold_requests);
                    each(&Route::hold_replies);
                }
                Outage => each(&|route| route.refuse(true)),
                Latency => {
                    // A witness is of no use if asking it takes longer than its word is trusted.
                    let delay =
                        up_to(&mut rng, LEASE / if self.routes.len() > 1 { 40 } else { 14 });
                    each(&|route| route.delay(delay));
                }
                KillClient => {
                    self.cut_off();
                    return false;
                }
            }
            pause(&mut rng, LEASE * 3 / 2).await;
            if let RequestsAfterReconnect | LostReplies = fault {
                each(&Route::cut);
                pause(&mut rng, LEASE / 2).await;
            }
            each(&|route| route.refuse(false));
            each(&Route::resume);
        }
        true
    }
}
