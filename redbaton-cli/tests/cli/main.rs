//! The built binary against real servers. Processes are observed through `/proc`.

mod demo;
mod detached;
mod latch;
mod modes;
mod safety;
mod signals;
mod statuses;
mod terminal;
mod waiting;
mod world;
