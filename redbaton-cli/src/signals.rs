//! Receiving, ignoring and raising signals.

use std::future::poll_fn;
use std::task::Poll;
use std::{io, mem, ptr};

use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
use tokio::signal::unix::{self, SignalKind};

use crate::exit::Outcome;

/// Signals that end a wait and are passed on to a job.
pub(crate) const ENDING: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
];

/// The signals that this process catches.
#[derive(Default)]
pub(crate) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub(crate) fn catch_ending() -> io::Result<Self> {
        let mut signals = Self::default();
        signals.catch(&ENDING)?;
        Ok(signals)
    }

    /// Leaves ignored signals ignored, so that `nohup` covers both us and the job.
    pub(crate) fn catch(&mut self, signals: &[Signal]) -> io::Result<()> {
        for &signal in signals {
            if sigaction(signal, None).sa_sigaction != libc::SIG_IGN {
                self.0.push((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
            }
        }
        Ok(())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            for (signal, stream) in &mut self.0 {
                if stream.poll_recv(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Runs `work`, or drops it at the first signal.
    pub(crate) async fn interrupt<T>(
        &mut self,
        work: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        tokio::select! {
            biased;
            signal = self.next() => Err(signal.into()),
            outcome = work => outcome,
        }
    }
}

/// This process alone, or with the script or pipeline that it is part of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Process,
    Group,
}

/// Sends `signal` and suffers its default action. If that is to stop, returns once continued.
pub(crate) fn raise_uncaught(signal: Signal, target: Target) {
    let _ = with_handler(signal, libc::SIG_DFL, || match target {
        Target::Process => kill_process(getpid(), signal),
        Target::Group => kill_current_process_group(signal),
    });
}

/// Ignores `signal` during `work`. Async-signal-safe if `work` is.
pub(crate) fn ignoring<T>(signal: Signal, work: impl FnOnce() -> T) -> T {
    with_handler(signal, libc::SIG_IGN, work)
}

fn with_handler<T>(signal: Signal, handler: libc::sighandler_t, work: impl FnOnce() -> T) -> T {
    let previous = sigaction(signal, Some(&action(handler)));
    let result = work();
    sigaction(signal, Some(&previous));
    result
}

#[expect(unsafe_code)]
fn action(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, with no flags and an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action
}

/// Installs `new`, if given, and returns the action that was in place.
#[expect(unsafe_code, reason = "no crate wraps sigaction safely")]
fn sigaction(signal: Signal, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action(libc::SIG_DFL);
    // SAFETY: both pointers are valid, and this module installs only SIG_DFL, SIG_IGN or an
    // action that was installed before.
    unsafe { libc::sigaction(signal.as_raw(), new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}
