//! The conformance suite. It runs unchanged on every server and on the in-process one.

mod blocking;
mod cancellation;
mod detached;
mod election;
mod in_process;
mod input;
mod inspection;
mod latch;
mod model;
mod multi;
mod neighbours;
mod once;
mod recovery;
mod renewal;
mod resends;
mod runtimes;
mod rwlock;
mod semaphore;
mod support;
mod turns;
mod waiting;
