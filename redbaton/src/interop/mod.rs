//! The driver for other libraries' formats. It serves a [`State`](crate::state::State) as the
//! native one does, but its keys are all over the keyspace and its news comes a channel per name.

mod courtesy;
mod driver;
mod listener;
pub(crate) mod names;
mod transport;
pub(crate) mod wire;

pub(crate) use self::driver::Driver;
