use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn transfers_in_any_order_finish_and_keep_the_sum() {
    let bed = Bed::new(FOREVER).await;
    let clients = [bed.client.clone(), bed.another().await];
    let balances = Arc::new([AtomicI64::new(0), AtomicI64::new(0)]);
    all_tasks((0..2400).map(|task: usize| {
        let (from, to) = (task % 2, if task % 12 < 2 { task % 2 } else { 1 - task % 2 });
        let attempt = clients[task / 2 % 2]
            .lock_all([from, to].map(|n| format!("account:{n}")))
            .lease(FOREVER);
        let balances = Arc::clone(&balances);
        async move {
            let limit = if task.is_multiple_of(7) { ms(task as u64 % 40) } else { FOREVER };
            let Ok(guard) = tokio::time::timeout(limit, attempt).await else { return };
            let _guard = guard.unwrap();
            for (account, change) in [(from, -1), (to, 1)] {
                let balance = balances[account].load(SeqCst);
                tokio::task::yield_now().await;
                balances[account].store(balance + change, SeqCst);
            }
        }
    }))
    .await;
    assert_eq!(balances[0].load(SeqCst) + balances[1].load(SeqCst), 0);
    bed.expect_empty().await;
}

#[tokio::test]
async fn it_is_all_or_nothing_with_a_token_per_name() {
    let bed = Bed::new(FOREVER).await;
    let client = &bed.client;
    let b = client.mutex("b").lock().await.unwrap();
    assert!(matches!(client.try_lock_all(["b", "a"]).await, Err(Error::Busy { .. })));
    assert_eq!(client.lock_all(["a", "b"]).timeout(ms(50)).await.unwrap_err(), Error::TimedOut);
    assert_eq!(counts(client, "a").await, (0, 0));

    let earlier = b.token();
    drop(b);
    let guard = client.lock_all(["b", "a", "b"]).await.unwrap();
    let tokens: Vec<_> = guard.tokens().collect();
    assert!(matches!(tokens[..], [(b"a", _), (b"b", token)] if token > earlier));
}

#[tokio::test]
async fn it_is_lost_if_any_member_is_and_starts_over_if_that_happens_early() {
    let bed = Bed::new(FOREVER).await;
    let client = &bed.client;
    let token_of = async |name| client.status(name).await.unwrap().unwrap().holders[0].token;
    let b = bed.another().await.mutex("b").lock().await.unwrap();
    let both = bed.queue("b", 1, client.lock_all(["a", "b"])).await;
    let broken = token_of("a").await;
    client.break_lock("a", broken).await.unwrap();
    drop(b);
    let both = granted(both).await;
    assert!(both.is_held() && both.token() > broken);

    client.break_lock("b", token_of("b").await).await.unwrap();
    assert_eq!(soon(both.lost()).await, Loss::Broken);
    assert_eq!(both.unlock().await, Err(Error::Lost(Loss::Broken)));
    bed.expect_empty().await;
}

#[tokio::test]
async fn attempts_of_different_kinds_can_be_joined() {
    let bed = Bed::new(FOREVER).await;
    let (config, pool) = (bed.client.rwlock("config"), bed.client.semaphore("pool", 4));
    let guard = pool.acquire(3).and(config.read()).await.unwrap();
    assert_eq!((guard.tokens().count(), pool.available().await.unwrap()), (2, 1));
    let spent = bed.client.mutex("a").lock().timeout(Duration::ZERO);
    assert!(matches!(soon(spent.and(config.write())).await, Err(Error::Busy { .. })));
    assert_invalid(bed.client.mutex("a").once_per(L).and(config.read()).await, "once_per");
    assert_invalid(config.read().and(config.write()).await, "twice");
    assert_invalid(config.read().and(bed.another().await.mutex("x").lock()).await, "two clients");
}

#[tokio::test(flavor = "multi_thread")]
async fn its_one_token_rises_for_every_name_whoever_else_takes_them() {
    let bed = Bed::new(FOREVER).await;
    let clients = [bed.client.clone(), bed.another().await];
    let accounts: [Resource; 4] = Default::default();
    all_tasks((0..1000).map(|task: usize| {
        let (from, to) = (task % 4, task / 4 % 4);
        let (client, accounts) = (clients[task / 16 % 2].clone(), accounts.clone());
        async move {
            let name = |account| format!("account:{account}");
            let attempt = match from == to {
                true => client.mutex(name(from)).lock(),
                false => client.lock_all([name(from), name(to)]),
            };
            let guard = attempt.await.unwrap();
            for account in [from].into_iter().chain((from != to).then_some(to)) {
                accounts[account].update(&guard).await;
            }
        }
    }))
    .await;
    assert_eq!(accounts.iter().map(Resource::updates).sum::<u64>(), 1750);
}

#[tokio::test]
async fn an_owner_reenters_one_name_of_its_multi_lock() {
    let bed = Bed::new(FOREVER).await;
    let owner = bed.client.owner();
    let both = owner.mutex("a").lock().and(owner.mutex("b").lock()).await.unwrap();
    let inner = owner.mutex("b").lock().timeout(L).await.unwrap();
    assert_eq!(inner.token(), both.token());
    both.unlock().await.unwrap();
    assert_eq!((counts(&bed.client, "a").await, counts(&bed.client, "b").await), ((0, 0), (1, 0)));
    drop(inner);
    bed.expect_empty().await;
}

#[tokio::test]
async fn an_owners_multi_lock_reenters_what_it_holds_and_ends_that_turn() {
    let bed = Bed::new(FOREVER).await;
    let (owner, blocker) = (bed.client.owner(), bed.another().await.mutex("a").lock().await);
    let outer = started(owner.mutex("a").lock()).await;
    let next_in_turn = started(bed.client.mutex("a").lock()).await;
    drop(blocker);
    let outer = finished(outer).await;
    let both = soon(owner.lock_all(["b", "a"])).await.unwrap();
    let token = both.token();
    assert!(outer.token() == token && both.tokens().all(|(_, own)| own <= token));
    assert!(matches!(bed.client.owner().try_lock_all(["b"]).await, Err(Error::Busy { .. })));
    assert_eq!(owner.try_lock_all(["a", "b"]).await.unwrap().token(), token);
    drop((both, outer));
    assert!(finished(next_in_turn).await.token() > token);

    let stranger = bed.client.owner().mutex("b").lock();
    assert_invalid(owner.mutex("a").lock().and(stranger).await, "two owners");
}
