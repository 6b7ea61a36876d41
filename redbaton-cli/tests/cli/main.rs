//! The built binary against real servers. Processes are observed through `/proc`.

mod breaking;
mod demo;
mod descendants;
mod detached;
mod doctor;
mod formats;
mod latch;
mod looking;
mod manual;
mod modes;
mod on_loss;
mod safety;
mod signals;
mod statuses;
mod terminal;
mod top;
mod topologies;
mod waiting;
mod world;
