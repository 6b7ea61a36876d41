//! Runs a client's drivers and connections on whichever of two threads is better placed.
//!
//! The *keeper* is a thread of the client's own, which no caller can block. The *host* is the
//! runtime that connected. While the host keeps the client busy it borrows the sockets and polls
//! the tasks itself, which saves two thread switches a round trip. Timers stay with the keeper,
//! which takes the sockets back as soon as they fall silent, as they do when the host is blocked.

mod bell;
mod socket;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::{BoxFuture, RemoteHandle};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::task::coop::{consume_budget, unconstrained};
use tokio::time::sleep;

use self::bell::Bell;
use self::socket::Sockets;
pub(crate) use self::socket::{Movable, Socket};

/// How often the keeper checks on a loan. A host that blocks delays the client by up to two of these.
const LOAN_CHECK: Duration = Duration::from_millis(4);
/// How often one poll starts over before it lets the thread's other tasks run.
const MOST_PASSES: usize = 8;

type Task = BoxFuture<'static, ()>;

#[derive(Clone)]
pub(crate) struct Executor {
    /// The keeper's, or the caller's in a client that has no keeper.
    pub(crate) runtime: Handle,
    shared: Option<Arc<Shared>>,
}

impl Executor {
    /// Starts a keeper, which runs `main` and then drops every task that is left.
    pub(crate) fn with_keeper<F: Future<Output = ()>>(
        main: impl FnOnce(Self) -> F + Send + 'static,
    ) -> io::Result<()> {
        let host = Handle::try_current().ok();
        let keep = move || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let shared = Arc::new(Shared::new(runtime.handle().clone(), host));
            let executor =
                Self { runtime: shared.keeper.clone(), shared: Some(Arc::clone(&shared)) };
            runtime.block_on(shared.keep(main(executor)));
            io::Result::Ok(())
        };
        std::thread::Builder::new().name("redbaton".to_owned()).spawn(keep).map(drop)
    }

    /// Leaves everything to `runtime`.
    pub(crate) fn within(runtime: Handle) -> Self {
        Self { runtime, shared: None }
    }

    /// Starts a task, which ends if its handle is dropped.
    pub(crate) fn spawn(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> RemoteHandle<()> {
        let (task, handle) = task.remote_handle();
        match &self.shared {
            Some(shared) => {
                shared.spawned.lock().push(task.boxed());
                shared.waker.wake_by_ref();
            }
            None => drop(self.runtime.spawn(task)),
        }
        handle
    }

    /// Lets the host borrow the sockets from now on. It first does so at once, so that a runtime
    /// without I/O shows at the start and not under load.
    pub(crate) fn open_to_host(&self) {
        if let Some(shared) = &self.shared
            && let Some(host) = &shared.host
        {
            host.spawn(Arc::clone(shared).host());
        }
    }

    /// Makes a stream follow the tasks from thread to thread.
    pub(crate) fn adopt(&self, stream: Box<dyn Movable>) -> Socket {
        match &self.shared {
            Some(shared) => shared.sockets.lock().add(stream),
            None => Sockets::default().add(stream),
        }
    }
}

struct Shared {
    keeper: Handle,
    host: Option<Handle>,
    tasks: Mutex<FuturesUnordered<Task>>,
    /// Apart from `tasks`, since tasks spawn.
    spawned: Mutex<Vec<Task>>,
    sockets: Mutex<Sockets>,
    bell: Arc<Bell>,
    waker: Waker,
    lent: Notify,
    host_polled: AtomicBool,
    finished: AtomicBool,
}

impl Shared {
    fn new(keeper: Handle, host: Option<Handle>) -> Self {
        let bell = Arc::new(Bell::new(host.as_ref()));
        Self {
            keeper,
            host,
            tasks: Mutex::default(),
            spawned: Mutex::default(),
            sockets: Mutex::default(),
            waker: Arc::clone(&bell).into(),
            bell,
            lent: Notify::new(),
            host_polled: AtomicBool::new(false),
            finished: AtomicBool::new(false),
        }
    }

    async fn keep(&self, main: impl Future<Output = ()>) {
        let answer_bell = async {
            loop {
                self.bell.keeper.notified().await;
                self.poll().await;
            }
        };
        let watch_loans = async {
            loop {
                self.lent.notified().await;
                sleep(LOAN_CHECK).await;
                while self.loan_is_in_use() {
                    self.poll().await;
                    sleep(LOAN_CHECK).await;
                }
                self.recall();
            }
        };
        tokio::select! {
            biased;
            () = main => {}
            _ = answer_bell => {}
            _ = watch_loans => {}
        }
        self.finished.store(true, Ordering::Release);
        self.bell.host.notify_one();
        self.tasks.lock().clear();
        self.spawned.lock().clear();
    }

    async fn host(self: Arc<Self>) {
        let _recall = RecallOnDrop(&self);
        while !self.finished.load(Ordering::Acquire) {
            if self.bell.is_offered() {
                self.lend();
            }
            self.host_polled.store(true, Ordering::Relaxed);
            self.poll().await;
            self.bell.host.notified().await;
            // A multi-thread runtime runs a woken task next, ahead of those whose operations could
            // share its batch. Tokio's own `yield_now` would add a system call.
            futures_lite::future::yield_now().await;
        }
    }

    /// Whether both the host's reactor and its task have run since this was last asked.
    fn loan_is_in_use(&self) -> bool {
        let host_polled = self.host_polled.swap(false, Ordering::Relaxed);
        self.sockets.lock().take_heard() && host_polled
    }

    fn lend(&self) {
        let mut sockets = self.sockets.lock();
        sockets.move_to(&Handle::current());
        self.bell.begin_loan();
        self.lent.notify_one();
    }

    fn recall(&self) {
        let mut sockets = self.sockets.lock();
        sockets.move_to(&self.keeper);
        self.bell.end_loan();
    }

    async fn poll(&self) {
        consume_budget().await;
        if !self.bell.begin_poll() {
            return;
        }
        for _ in 0..MOST_PASSES {
            self.poll_woken_tasks();
            if self.bell.end_poll() {
                return;
            }
        }
        self.bell.interrupt_poll();
        tokio::task::yield_now().await;
    }

    fn poll_woken_tasks(&self) {
        // On either thread, the tasks' timers and `tokio::spawn` belong to the keeper.
        let _context = self.keeper.enter();
        let mut tasks = self.tasks.lock();
        tasks.extend(self.spawned.lock().drain(..));
        let mut cx = Context::from_waker(&self.waker);
        // Out of budget, Tokio would leave a task's waker with this thread, which may block next.
        while unconstrained(tasks.next()).poll_unpin(&mut cx) == Poll::Ready(Some(())) {}
    }
}

/// A runtime that shuts down drops its tasks before its reactor.
struct RecallOnDrop<'a>(&'a Shared);

impl Drop for RecallOnDrop<'_> {
    fn drop(&mut self) {
        self.0.recall();
    }
}
