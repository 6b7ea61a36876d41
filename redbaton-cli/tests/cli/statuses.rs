//! What a job is given, and what comes back.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use crate::world::{Process, World};

#[test]
fn job_that_exits_or_dies_or_does_not_exist_gives_the_shells_status_and_no_stdout() {
    let world = World::new();
    fs::write(world.dir.path().join("data"), "").unwrap();
    assert_eq!(world.call("run -n x -- true").exits(0).prints("").stderr, "");
    assert_eq!(world.run("-n x", "exit 7").exits(7).prints("").stderr, "");
    world.run("-n x", "kill -KILL $$").exits(137).prints("");
    world.run("-n x", "kill -40 $$").exits(168).prints("");
    world.call("run -n x -- ./absent").exits(127).says("./absent").prints("");
    world.call("run -n x -- ./data").exits(126).says("./data").prints("");
    assert_eq!(world.attempt("x"), 0);
}

#[test]
fn job_gets_stdin_and_its_arguments_untouched() {
    let world = World::new();
    world.call("run x -- echo $HOME ; * -- -n").exits(0).prints("$HOME ; * -- -n\n");
    let mut cat = world.call("run x -- cat");
    cat.child.stdin.as_mut().unwrap().write_all(b"hello").unwrap();
    cat.release().prints("hello");
}

#[test]
fn job_gets_its_name_and_a_rising_token() {
    let world = World::new();
    let [first, second] = [(); 2].map(|()| {
        let output = world.run("x", "printf %s $REDBATON_NAME=$REDBATON_TOKEN").exits(0).stdout;
        output.strip_prefix("x=").unwrap().parse::<u64>().unwrap()
    });
    assert!(first < second);
}

#[test]
fn odd_name_is_its_own_lock_and_cannot_drive_the_terminal() {
    let world = World::new();
    let start = |name: &[u8]| {
        let mut command = world.command("run -n --label \x1b[2J");
        Process::start(command.arg(OsStr::from_bytes(name)).args([
            "--",
            "sh",
            "-c",
            "echo held; cat",
        ]))
    };
    let holder = start(b"{a} \x1b[2J\n\xff");
    holder.await_stdout("held");
    start(b"{a} \x1b[2J\n\xff").exits(75).never_shows("\x1b");
    start(b"{a} \x1b[2J\n\xfe").release();
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let world = World::new();
    for (words, cause) in [
        ("run x", "COMMAND"),
        ("run -- true", "NAME"),
        ("run -w soon x -- true", "soon"),
        ("run -n -w 1 x -- true", "--wait"),
        ("run -E 256 x -- true", "256"),
        ("run --lease 1ms x -- true", "lease"),
        ("run --lease 1h x -- true", "lease"),
        ("run --max-hold 0 x -- true", "more than zero"),
        ("run --limit 0 x -- true", "--limit"),
        ("run --limit 4294967296 x -- true", "--limit"),
        ("run --permits 2 x -- true", "--limit"),
        ("run --limit 2 --permits 3 x -- true", "limit"),
        ("run -s --limit 2 x -- true", "--shared"),
        ("run -s x y -- true", "several names"),
        ("run --limit 2 x y -- true", "several names"),
        ("run --once-per 1m x y -- true", "several names"),
        ("run --once-per 1m -s x -- true", "--once-per"),
        ("run --once-per 1m -w 1 x -- true", "--once-per"),
        ("run --once-per 0 x -- true", "period"),
        (&format!("run {} -- true", "n".repeat(1025)), "1024"),
        ("--url nonsense init", "URL"),
        ("acquire x", "--lifetime"),
        ("acquire --lifetime 31days x", "--lifetime"),
        ("release mangled", "mangled"),
        ("latch create x 1", "--expiry"),
        ("latch count-down x", "PARTICIPANT"),
        ("latch delete --format redisson x", "no delete"),
        ("run --format zookeeper x -- true", "redisson-fair"),
        ("run --format redisson -s x -- true", "redisson-rw"),
        ("run --format plain --limit 2 x -- true", "redisson-semaphore"),
        ("run --format plain --once-per 1m x -- true", "native"),
        ("run --format redisson-semaphore x -- true", "--limit"),
        ("run --format redisson-semaphore --limit 2 --permits 3 x -- true", "--limit"),
        ("ls \\", "pattern"),
        ("break x --token abc", "abc"),
        ("top", "terminal"),
        ("top -d 0", "more than zero"),
        ("completions cmd", "bash"),
        ("latch create x 0 --expiry 1m", "COUNT"),
    ] {
        world.call(words).exits(2).says(cause).prints("");
    }
    Process::start(world.command("run").args(["", "--", "true"])).exits(2).says("empty");
}

#[test]
fn memory_url_is_refused() {
    let world = World::new();
    for words in [
        "run x -- true",
        "init",
        "acquire --lifetime 1m x",
        "latch wait x",
        "ls",
        "doctor",
        "run --format plain x -- true",
    ] {
        world.call(&format!("--url memory:// {words}")).exits(2).says("exclude nobody");
    }
}

#[test]
fn unreachable_server_exits_69_without_running_the_job() {
    let world = World::new();
    world.server.stop();
    for words in ["run x -- echo ran", "ls --json", "status x", "break x --token 1"] {
        world.call(words).exits(69).prints("");
    }
}

#[test]
fn wrong_password_exits_77_and_no_password_is_ever_shown() {
    let world = World::without_init(&["--requirepass", "right"]);
    let url = |password| world.server.url().replace("://", &format!("://:{password}@"));
    let wrong = url("hunter2");
    for (words, status) in [
        ("run x -- true", 77),
        ("demo", 77),
        ("ls", 77),
        ("doctor", 1),
        ("man", 0),
        ("completions zsh", 0),
        ("--help", 0),
        ("run --help", 0),
        (&format!("init {wrong}"), 2),
        (&format!("run -w {wrong} x -- true"), 2),
        (&format!("release {wrong}"), 2),
        (&format!("init --url {wrong}/nonsense"), 2),
        (&format!("demo --url {wrong}x"), 2),
    ] {
        let process = Process::start(world.command(words).env("REDBATON_URL", &wrong));
        process.exits(status).never_shows("hunter2");
    }
    world.call(&format!("--url {} init --force", url("right"))).exits(0);
}

#[test]
fn ordinary_spellings_of_a_url_work_or_name_the_cause() {
    let world = World::without_init(&["--requirepass", "p@ss/w#rd"]);
    let address = format!("127.0.0.1:{}", world.server.port());
    let login = format!(":p%40ss%2Fw%23rd@{address}");
    let ls = |url: &str| Process::start(world.command("ls").env("REDBATON_URL", url));
    world.call(&format!("init --force --url redis://{login}")).exits(0);
    for url in [
        format!("REDIS://{login}/"),
        format!(" valkey://default{login}/0\n"),
        format!("redis://{login}?NAMESPACE=redbaton&max_lease=10\r\n"),
        format!("redis://{}", login.replace("127.0.0.1", "[::ffff:127.0.0.1]")),
    ] {
        assert_eq!(ls(&url).exits(0).stderr, "", "{url:?}");
    }
    ls(&address).exits(2).says("redis://");
    ls("").exits(2).says("redis://");
    ls(&format!("redis://:p@ss/w#rd@{address}")).exits(2).says("percent-encoded");
    ls(&format!("redis://{login}?namspace=x")).exits(2).says("namspace");
}

#[test]
fn job_inherits_open_files_beyond_the_standard_three() {
    let world = World::new();
    world.run("x", r#""$REDBATON" run y -- sh -c 'echo hello >&3' 3>third"#).exits(0);
    assert_eq!(world.await_line("third"), "hello");
}
