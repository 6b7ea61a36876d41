use rig::Server;

use crate::support::*;

#[tokio::test]
async fn any_name_is_its_own_lock() {
    let bed = Bed::new(FOREVER).await;
    let longest = [b'n'; 1024];
    let names: [&[u8]; 15] = [
        b"a",
        b"A",
        b"a ",
        b"{a}",
        b"a{b",
        b"*",
        b"layout",
        b"clock",
        b"\0",
        b"\r\n",
        b"\xff\xfe",
        b"'); redis.call('FLUSHALL') --",
        "é".as_bytes(),
        "e\u{301}".as_bytes(),
        &longest,
    ];
    let mut guards = Vec::new();
    for name in names {
        guards.push(bed.client.mutex(name).try_lock().await.unwrap());
    }
    for name in names {
        assert!(matches!(bed.client.mutex(name).try_lock().await, Err(Error::Busy { .. })));
    }
}

#[tokio::test]
async fn bad_arguments_name_their_cause_and_change_nothing() {
    let bed = Bed::new(L).await;
    let (client, mutex) = (&bed.client, bed.client.mutex("x"));
    assert_invalid(client.mutex("").lock().await, "name is empty");
    assert_invalid(client.mutex([b'n'; 1025]).lock().await, "1025 bytes");
    assert_invalid(mutex.lock().lease(ms(99)).await, "from 100ms");
    assert_invalid(mutex.lock().lease(Duration::MAX).await, "max_lease");
    assert_invalid(mutex.lock().max_hold(Duration::ZERO).await, "max_hold");
    assert_invalid(mutex.lock().label("l".repeat(1025)).await, "label");
    assert_invalid(mutex.once_per(Duration::ZERO).await, "period");
    assert_invalid(client.lock_all([""; 0]).await, "no names");
    assert_invalid(client.lock_all(["a", ""]).await, "name is empty");
    assert_invalid(client.semaphore("s", 0).acquire(1).await, "limit is 0");
    assert_invalid(client.semaphore("s", 2).acquire(0).await, "at least one");
    assert_invalid(client.semaphore("s", 2).acquire(u32::MAX).await, "limit is 2");
    assert_invalid(client.semaphore("s", 2).resize(0).await, "at least 1");
    assert_invalid(client.election("e").campaign("v".repeat(1025)).await, "value");
    assert_invalid(client.latch("l").create(0, L).await, "count");
    assert_invalid(client.latch("l").create(1, Duration::MAX).await, "lifetime");
    assert_invalid(client.latch("l").count_down("").await, "participant");
    bed.expect_empty().await;
    assert!(mutex.lock().timeout(Duration::MAX).max_hold(Duration::MAX).await.unwrap().is_held());
}

#[tokio::test]
async fn a_name_in_use_as_another_kind_is_refused() {
    let bed = Bed::new(FOREVER).await;
    let client = &bed.client;
    let guard = client.mutex("x").lock().await.unwrap();
    assert_invalid(client.semaphore("x", 1).acquire(1).await, "as a lock");
    assert_invalid(client.election("x").leader().await, "as a lock");
    assert_invalid(client.latch("x").create(1, FOREVER).await, "as a lock");
    assert_invalid(client.latch("x").delete().await, "as a lock");
    guard.unlock().await.unwrap();
    assert!(client.latch("x").create(1, FOREVER).await.unwrap());
    assert_invalid(client.mutex("x").lock().await, "as a latch");
}

#[tokio::test]
async fn bad_urls_name_their_cause_and_never_the_password() {
    let server = Server::start();
    let at = format!("127.0.0.1:{}", server.port());
    for (url, cause) in [
        (at.clone(), "must start with"),
        (format!("http://:hunter2@{at}"), "must start with"),
        ("redis://:hunter2@127.0.0.1:99999".to_owned(), "port"),
        (format!("redis://:hunter2/x@{at}"), "percent-encoded"),
        (format!("redis://user:1?hunter2@{at}"), "percent-encoded"),
        (format!("redis://:hunter2@{at}/db"), "database"),
        (format!("redis://:hunter2@{at},{at}"), "several hosts"),
        (format!("redis://:hunter2@{at}?namspace=a"), "namspace"),
        (format!("redis://{at}?namespace=a&namespace=b"), "repeated"),
        (format!("redis://{at}?namespace={{a}}"), "namespace"),
        (format!("redis://{at}?namespace=a?pass=hunter2"), "second ?"),
        (format!("redis+sentinel://{at}/s?sentinel_password=a&hunter2"), "%26"),
        (format!("redis://{at}?max_lease=soon"), "max_lease"),
        (format!("redis://{at}?max_lease=0"), "from 100ms"),
        (format!("redis://{at}?tls_ca=ca.pem"), "rediss://"),
        (format!("redis+sentinel://:hunter2@{at}"), "service"),
    ] {
        let result = Client::connect(&url).await;
        assert!(!format!("{result:?}").contains("hunter2"), "{result:?}");
        assert_invalid(result, cause);
    }
    assert_eq!(server.query::<u32>(&["HLEN", BUCKET]), 0);
    server.stop();
    assert!(matches!(Client::connect(server.url()).await, Err(Error::Unreachable(_))));
}

#[tokio::test]
async fn credentials_databases_and_sockets_work_and_wrong_ones_are_denied() {
    let server = Server::real(&["--unixsocket", "redis.sock"]);
    server.query::<()>(&["ACL", "SETUSER", "app", "on", ">p@ss/w", "~*", "&*", "+@all"]);
    server.query::<()>(&["CONFIG", "SET", "requirepass", "hunter2"]);
    let (at, socket) = (format!("127.0.0.1:{}", server.port()), server.dir().join("redis.sock"));

    let client = Client::force_init(format!("redis://:hunter2@{at}/3")).await.unwrap();
    let guard = client.mutex("x").lock().await.unwrap();
    assert!(!format!("{client:?} {guard:?} {:?}", client.mutex("x")).contains("hunter2"));
    for same in [
        format!(" VALKEY://app:p%40ss%2Fw@{at}/3/\n"),
        format!("unix://{}?db=3&pass=hunter2", socket.display()),
    ] {
        let result = Client::connect(&same).await.unwrap().mutex("x").try_lock().await;
        assert!(matches!(result, Err(Error::Busy { .. })), "{same}");
    }
    for apart in [format!("redis://:hunter2@{at}"), format!("redis://:hunter2@{at}/3?namespace=b")]
    {
        drop(Client::force_init(&apart).await.unwrap().mutex("x").try_lock().await.unwrap());
    }
    for denied in [format!("redis://{at}"), format!("redis://:hunter3@{at}")] {
        let error = Client::connect(&denied).await.unwrap_err();
        assert!(matches!(&error, Error::Denied(text) if !text.contains("hunter")), "{error:?}");
    }
    assert_invalid(Client::connect(format!("redis://:hunter2@{at}/99")).await, "database");
}

#[tokio::test]
async fn foreign_keys_in_the_namespace_are_refused_and_left_alone() {
    let server = Server::real(&[]);
    server.query::<()>(&["SET", BUCKET, "mine"]);
    server.query::<()>(&["HSET", "hash:{0}", "mine", "1"]);
    assert_invalid(Client::force_init(server.url()).await, "not redbaton's");
    assert_invalid(Client::force_init(server.url() + "?namespace=hash").await, "not redbaton's");
    assert_invalid(Client::delete_namespace(server.url()).await, "not redbaton's");
    Client::delete_namespace(server.url() + "?namespace=hash").await.unwrap();
    assert_eq!(server.query::<String>(&["GET", BUCKET]), "mine");
    assert_eq!(server.query::<Vec<String>>(&["HKEYS", "hash:{0}"]), ["mine"]);
}

#[tokio::test]
async fn clients_must_agree_on_the_layout_until_the_namespace_is_deleted() {
    let bed = Bed::new(L).await;
    assert_invalid(Client::force_init(bed.server.url()).await, "max_lease=1500ms");
    bed.client.close().await.unwrap();
    Client::delete_namespace(bed.server.url()).await.unwrap();
    Client::connect(bed.server.url()).await.unwrap();
}

#[tokio::test]
async fn a_foreign_name_that_the_user_may_not_use_fails_alone() {
    let server = Server::real(&[]);
    server.query::<()>(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">p",
        "~ok:*",
        "~redbaton:*",
        "&*",
        "+@all",
    ]);
    let url = format!("redis://app:p@127.0.0.1:{}", server.port());
    let client = redbaton::foreign::Client::connect(url).await.unwrap();
    let names = (0..40).map(|n| format!("{}:{n}", ["ok", "forbidden"][n % 2]));
    let results = all_tasks(names.map(|name| client.rlock(name).lock().into_future())).await;
    for pair in results.chunks(2) {
        assert!(matches!(pair, [Ok(guard), Err(Error::Denied(_))] if guard.is_held()), "{pair:?}");
    }
}
