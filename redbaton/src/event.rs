//! What a client has to tell its logs and metrics.

use std::time::Duration;

use crate::error::{Error, Loss};
use crate::name::Name;

pub(crate) enum Event {
    Waited(Duration),
    Held(Duration),
    Renewed(usize),
    Lost(Name, Loss),
    Reconnected,
    GraceMet,
    GraceBegun { bucket: String, grace: Duration },
    LinkLost { bucket: String, error: Box<Error> },
    Polling,
    AwaitingReplicas(Name),
}
