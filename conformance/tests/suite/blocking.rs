use redbaton::blocking::{self, Block};

use crate::support::*;

#[test]
fn threads_use_every_primitive_without_a_runtime() {
    let server = rig::Server::start();
    let client = Client::force_init(server.direct_url()).block().unwrap();
    let (latch, count) = (client.latch("all"), std::sync::Mutex::new(0));
    latch.create(4, FOREVER).block().unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4_u8 {
            let (client, latch, count) = (&client, &latch, &count);
            scope.spawn(move || {
                for _ in 0..50 {
                    let _guard = client.lock_all(["a", "b"]).block().unwrap();
                    let seen = *count.lock().unwrap();
                    client.semaphore("s", 2).acquire(1).block().unwrap().unlock().block().unwrap();
                    *count.lock().unwrap() = seen + 1;
                }
                latch.count_down([thread]).block().unwrap();
            });
        }
        latch.wait().block().unwrap();
        assert_eq!(*count.lock().unwrap(), 200);
    });

    let mut changes = blocking::iter(client.election("e").observe());
    assert_eq!(changes.next(), Some(Ok(None)));
    let leadership = client.election("e").campaign("me").max_hold(L).block().unwrap();
    assert_eq!(changes.next().unwrap().unwrap().unwrap().term, leadership.token());
    assert_eq!(leadership.lost().block(), Loss::MaxHold);
    client.close().block().unwrap();
}
