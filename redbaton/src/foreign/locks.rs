use std::marker::PhantomData;
use std::sync::Arc;

use crate::acquire::Acquire;
use crate::format::{Format, PlainOptions, Retry};
use crate::handle::Handle;
use crate::name::check_name;
use crate::ops::Mode;
use crate::token::Unfenced;

/// One of Redisson's exclusive locks. `T` is its token, if it has one.
#[derive(Clone, Debug)]
pub struct Lock<T>(pub(super) Handle, pub(super) PhantomData<T>);

impl<T> Lock<T> {
    /// Waits for the lock.
    pub fn lock(&self) -> Acquire<T> {
        Acquire::exclusive(&self.0)
    }

    /// Takes the lock only if it is free.
    pub fn try_lock(&self) -> Acquire<T> {
        self.lock().mode(Mode::Try)
    }
}

/// Redisson's read-write lock. Writers have no priority in it, so readers can starve them.
#[derive(Clone, Debug)]
pub struct RwLock(pub(super) Handle);

impl RwLock {
    /// Waits until no writer holds the lock.
    pub fn read(&self) -> Acquire<Unfenced> {
        Acquire::shared(&self.0)
    }

    /// Reads only if no writer holds the lock.
    pub fn try_read(&self) -> Acquire<Unfenced> {
        self.read().mode(Mode::Try)
    }

    /// Waits until nobody holds the lock.
    pub fn write(&self) -> Acquire<Unfenced> {
        Acquire::exclusive(&self.0)
    }

    /// Writes only if nobody holds the lock.
    pub fn try_write(&self) -> Acquire<Unfenced> {
        self.write().mode(Mode::Try)
    }
}

/// A `SET NX PX` lock. By default its value is unique and its lease is renewed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Plain(pub(super) Handle);

impl Plain {
    /// Stores this value, of 1 to 1024 bytes. Guards that share it still exclude each other.
    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        self.with(|options| options.value = Some(value.as_ref().to_vec()))
    }

    /// Does not renew, so that the lock is lost when its [`lease`](Acquire::lease) ends.
    pub fn fixed_lease(self) -> Self {
        self.with(|options| options.fixed_lease = true)
    }

    /// Sets when a wait tries again, and how often.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|options| options.retry = retry)
    }

    /// Tries until it has the lock, or has used up its attempts.
    pub fn lock(&self) -> Acquire<Unfenced> {
        let Format::Plain(options) = &self.0.format else { unreachable!("it was made plain") };
        let attempt = Acquire::exclusive(&self.0)
            .provided(options.value.as_ref().map_or(Ok(()), |value| check_name("value", value)));
        // Tasks that shared a ticket would share its lease and its attempts.
        let alone = options.fixed_lease || options.retry.attempts.is_some();
        if alone { attempt.strict_fifo() } else { attempt }
    }

    /// Tries once.
    pub fn try_lock(&self) -> Acquire<Unfenced> {
        self.lock().mode(Mode::Try)
    }

    fn with(mut self, change: impl FnOnce(&mut PlainOptions)) -> Self {
        if let Format::Plain(options) = &mut self.0.format {
            change(Arc::make_mut(options));
        }
        self
    }
}
