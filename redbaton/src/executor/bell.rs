//! The waker of the shared tasks, which decides who is to poll them.

use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::Notify;

/// The host is busy once it has rung so many times, each within `BUSY_GAP` of the last.
const BUSY_RINGS: u32 = 8;
const BUSY_GAP: Duration = Duration::from_millis(3);

pub(super) struct Bell {
    host_id: Option<runtime::Id>,
    pub(super) host: Notify,
    pub(super) keeper: Notify,
    status: Mutex<Status>,
}

struct Status {
    loan: Loan,
    polling: bool,
    rung_meanwhile: bool,
}

enum Loan {
    None {
        rings: u32,
        last_ring: Instant,
    },
    /// The keeper goes on polling, since the host may never come.
    Offered,
    Taken,
}

impl Bell {
    /// Starts with an offer to the host, if there is one.
    pub(super) fn new(host: Option<&Handle>) -> Self {
        let status = Status { loan: Loan::Offered, polling: false, rung_meanwhile: false };
        Self {
            host_id: host.map(Handle::id),
            host: Notify::new(),
            keeper: Notify::new(),
            status: Mutex::new(status),
        }
    }

    pub(super) fn is_offered(&self) -> bool {
        matches!(self.status.lock().loan, Loan::Offered)
    }

    pub(super) fn begin_loan(&self) {
        self.status.lock().loan = Loan::Taken;
    }

    pub(super) fn end_loan(&self) {
        self.status.lock().loan = Loan::None { rings: 0, last_ring: Instant::now() };
        self.keeper.notify_one();
    }

    /// Returns false if another thread is polling, which will then answer every ring.
    pub(super) fn begin_poll(&self) -> bool {
        !std::mem::replace(&mut self.status.lock().polling, true)
    }

    /// Returns false, and does not end the poll, if there was a ring during it.
    pub(super) fn end_poll(&self) -> bool {
        let mut status = self.status.lock();
        status.polling = std::mem::take(&mut status.rung_meanwhile);
        !status.polling
    }

    /// Ends a poll that has work left, and has it go on once the thread's other tasks have run.
    pub(super) fn interrupt_poll(self: &Arc<Self>) {
        self.status.lock().polling = false;
        self.wake_by_ref();
    }

    fn is_on_host(&self) -> bool {
        Handle::try_current().is_ok_and(|current| Some(current.id()) == self.host_id)
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut status = self.status.lock();
        if status.polling {
            status.rung_meanwhile = true;
            return;
        }
        let (host, keeper) = match &mut status.loan {
            Loan::Taken if self.is_on_host() => (true, false),
            Loan::None { rings, last_ring } if self.is_on_host() => {
                *rings = if last_ring.elapsed() < BUSY_GAP { *rings + 1 } else { 1 };
                *last_ring = Instant::now();
                (*rings == BUSY_RINGS, true)
            }
            _ => (false, true),
        };
        if host && keeper {
            status.loan = Loan::Offered;
        }
        drop(status);
        if host {
            self.host.notify_one();
        }
        if keeper {
            self.keeper.notify_one();
        }
    }
}
