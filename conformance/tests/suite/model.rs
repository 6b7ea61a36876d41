//! Random operations on the real queue, checked after each against a model of it.

use futures_util::FutureExt;

use crate::support::*;

const WRITER: u32 = u32::MAX;

struct Waiter {
    label: String,
    weight: u32,
    attempt: Started,
}

struct Model {
    limit: u32,
    holders: Vec<(u32, Guard)>,
    waiters: Vec<Waiter>,
    highest_token: u64,
}

impl Model {
    fn fits(&self, weight: u32) -> bool {
        let used: u64 = self.holders.iter().map(|(weight, _)| u64::from(*weight)).sum();
        used + u64::from(weight) <= u64::from(self.limit)
    }

    fn admit(&mut self, weight: u32, guard: Guard) {
        assert!(guard.token().get() > self.highest_token, "tokens rise");
        self.highest_token = guard.token().get();
        self.holders.push((weight, guard));
    }

    /// Expects the grants that the model makes, and no others.
    async fn check(&mut self, clients: &[Client], name: &str) {
        while self.waiters.first().is_some_and(|next| self.fits(next.weight)) {
            let next = self.waiters.remove(0);
            self.admit(next.weight, finished(next.attempt).await);
        }
        // Each client's own requests are ahead of its question.
        for client in clients {
            client.status(name).await.unwrap();
        }
        let status = clients[0].status(name).await.unwrap();
        let (holders, waiters) =
            status.map(|status| (status.holders, status.waiters)).unwrap_or_default();
        assert_eq!(
            holders.iter().map(|holder| holder.token).collect::<Vec<_>>(),
            self.holders.iter().map(|(_, guard)| guard.token()).collect::<Vec<_>>(),
        );
        assert!(
            waiters
                .iter()
                .map(|waiter| &waiter.label)
                .eq(self.waiters.iter().map(|waiter| &waiter.label))
        );
        assert!(
            self.waiters.iter_mut().all(|waiter| (&mut waiter.attempt).now_or_never().is_none())
        );
    }
}

async fn run(bed: &Bed, clients: &[Client], seed: u64) {
    let (mut random, name, is_rwlock) =
        (fastrand::Rng::with_seed(seed), format!("seed {seed}"), seed.is_multiple_of(2));
    let limit = if is_rwlock { WRITER } else { 6 };
    let mut model = Model { limit, holders: Vec::new(), waiters: Vec::new(), highest_token: 0 };
    for step in 0..120 {
        let client = random.choice(clients).unwrap();
        let (weight, attempt) = match random.u32(1..=4) {
            4 if is_rwlock => (WRITER, client.rwlock(&name).write().strict_fifo()),
            _ if is_rwlock => (1, client.rwlock(&name).read()),
            permits => (permits, client.semaphore(&name, 6).acquire(permits)),
        };
        let attempt = attempt.lease(FOREVER).label(step.to_string());
        match random.u8(0..10) {
            0..=3 => {
                let attempt = started(attempt).await;
                model.waiters.push(Waiter { label: step.to_string(), weight, attempt });
                client.status(&name).await.unwrap();
            }
            4 => match (
                attempt.timeout(Duration::ZERO).await,
                model.waiters.is_empty() && model.fits(weight),
            ) {
                (Ok(guard), true) => model.admit(weight, guard),
                (Err(Error::Busy { .. }), false) => {}
                other => panic!("{name}: {other:?}"),
            },
            5..=7 if !model.holders.is_empty() => {
                drop(model.holders.remove(random.usize(..model.holders.len())))
            }
            8 if !model.waiters.is_empty() => {
                drop(model.waiters.remove(random.usize(..model.waiters.len())))
            }
            _ if !is_rwlock => {
                model.limit = random.u32(4..=9);
                client.semaphore(&name, 6).resize(model.limit).await.unwrap();
            }
            _ => {
                if let Some((weight, guard)) = model.holders.first_mut() {
                    guard.downgrade().unwrap();
                    *weight = 1;
                }
            }
        }
        model.check(clients, &name).await;
    }
    drop(model);
    if !is_rwlock {
        bed.client.semaphore(&name, 6).resize(6).await.unwrap();
    }
}

#[tokio::test]
async fn the_queue_does_what_its_model_does() {
    let bed = Bed::new(FOREVER).await;
    let clients = [bed.client.clone(), bed.another().await, bed.another().await];
    soon(futures_util::future::join_all((0..24).map(|seed| run(&bed, &clients, seed)))).await;
    bed.expect_empty().await;
}
