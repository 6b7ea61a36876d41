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
    Unwanted(Streak),
    /// The keeper goes on polling, since the host may never come.
    Offered,
    Taken,
}

struct Streak {
    rings: u32,
    last: Instant,
}

impl Streak {
    /// Returns its new length.
    fn ring(&mut self) -> u32 {
        let last = std::mem::replace(&mut self.last, Instant::now());
        self.rings = if self.last - last < BUSY_GAP { self.rings + 1 } else { 1 };
        self.rings
    }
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
        self.status.lock().loan = Loan::Unwanted(Streak { rings: 0, last: Instant::now() });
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
        let on_host = self.is_on_host();
        let bells: &[&Notify] = match &mut status.loan {
            Loan::Taken if on_host => &[&self.host],
            Loan::Unwanted(streak) if on_host => {
                if streak.ring() < BUSY_RINGS {
                    &[&self.keeper]
                } else {
                    status.loan = Loan::Offered;
                    &[&self.host, &self.keeper]
                }
            }
            _ => &[&self.keeper],
        };
        drop(status);
        bells.iter().for_each(|bell| bell.notify_one());
    }
}
