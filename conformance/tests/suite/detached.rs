use redbaton::HoldId;

use crate::support::*;

#[tokio::test]
async fn repeated_and_late_releases_mint_no_permits() {
    let bed = Bed::new(L).await;
    let (semaphore, other) = (bed.client.semaphore("s", 2), bed.another().await);
    let detach =
        async |lifetime| semaphore.acquire(1).await.unwrap().detach(lifetime).await.unwrap();
    let (twice, expired) = (detach(FOREVER).await, detach(ms(200)).await);
    other.release(&twice).await.unwrap();
    let _both = soon(semaphore.acquire(2)).await.unwrap();
    for id in [&twice, &expired] {
        assert_eq!(other.release(id).await, Err(Error::Lost(Loss::Gone)));
        assert_eq!(other.extend(id, FOREVER).await, Err(Error::Lost(Loss::Gone)));
    }
    assert!(matches!(semaphore.try_acquire(1).await, Err(Error::Busy { .. })));
}

#[tokio::test]
async fn a_hold_outlives_its_client_and_any_other_can_extend_it() {
    let bed = Bed::new(L).await;
    let owner = bed.another().await;
    let guard = owner.mutex("x").lock().label("export").await.unwrap();
    let token = guard.token();
    let json = serde_json::to_string(&guard.detach(L).await.unwrap()).unwrap();
    owner.close().await.unwrap();

    let id: HoldId = serde_json::from_str(&json).unwrap();
    assert_eq!((id.name(), id.token()), (&b"x"[..], token));
    bed.client.extend(&id, FOREVER).await.unwrap();
    let waiter = bed.queue("x", 1, bed.client.mutex("x").lock()).await;
    sleep(L + ms(200)).await;
    let holder = bed.client.status("x").await.unwrap().unwrap().holders.remove(0);
    assert_eq!(
        (holder.detached, &holder.label[..], holder.pid),
        (true, "export", std::process::id())
    );
    bed.client.release(&id).await.unwrap();
    assert!(granted(waiter).await.token() > token);
}

#[tokio::test]
async fn detaching_ends_a_turn() {
    let bed = Bed::new(FOREVER).await;
    let holder = bed.another().await.mutex("x").lock().await.unwrap();
    let first = bed.queue("x", 1, bed.client.mutex("x").lock()).await;
    let second = bed.queue("x", 1, bed.client.mutex("x").lock()).await;
    drop(holder);
    let id = granted(first).await.detach(FOREVER).await.unwrap();
    bed.expect("x", 1, 1).await;
    bed.client.release(&id).await.unwrap();
    assert!(granted(second).await.token() > id.token());
}

#[tokio::test]
async fn a_detach_that_fails_or_is_cancelled_releases() {
    let bed = Bed::new(FOREVER).await;
    let lock = async || soon(bed.client.mutex("x").lock().lease(FOREVER)).await.unwrap();
    assert_invalid(lock().await.detach(Duration::ZERO).await, "lifetime");
    let guard = lock().await;
    assert_invalid(guard.reenter().detach(L).await, "re-entered");
    drop(guard);

    let (client, proxy) = bed.proxied().await;
    let guard = soon(client.mutex("x").lock()).await.unwrap();
    proxy.hold_replies();
    let detaching = tokio::spawn(guard.detach(FOREVER));
    until(async || proxy.held_bytes() > 0).await;
    detaching.abort();
    bed.expect_empty().await;
}

#[tokio::test]
async fn every_mangling_of_an_id_is_noticed() {
    let bed = Bed::new(FOREVER).await;
    let id = bed.client.mutex("x").lock().await.unwrap().detach(L).await.unwrap();
    let text = id.to_string();
    assert_eq!(format!(" {text}\r\n").parse::<HoldId>().unwrap(), id);
    for at in 0..text.len() {
        let other = if &text[at..=at] == "A" { "B" } else { "A" };
        assert_invalid(
            format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<HoldId>(),
            "mangled",
        );
        assert_invalid(text[..at].parse::<HoldId>(), "mangled");
    }
}
