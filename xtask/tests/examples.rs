//! Runs the library's examples, which `cargo test --workspace` builds.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use tokio::process::Command;
use tokio::time::timeout;

const LIMIT: Duration = Duration::from_secs(120);

#[tokio::test]
async fn every_example_succeeds() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../redbaton/examples");
    let this_test = env::current_exe().unwrap();
    let binaries = this_test.ancestors().nth(2).unwrap().join("examples");
    for source in fs::read_dir(sources).expect("cannot list the examples") {
        let binary = binaries.join(source.unwrap().path().file_stem().unwrap());
        let server = rig::Server::real(&[]);
        let client = redbaton::Client::force_init(&server.url()).await.unwrap();
        client.close().await.unwrap();

        let mut example = Command::new(&binary);
        example.env("REDBATON_URL", server.url());
        example.current_dir(server.dir()).kill_on_drop(true);
        let output = timeout(LIMIT, example.output())
            .await
            .unwrap_or_else(|_| panic!("{binary:?} hangs"))
            .unwrap_or_else(|error| panic!("{binary:?}: {error}; `cargo xtask test` builds it"));
        assert!(output.status.success(), "{binary:?}: {output:#?}");
        println!("{binary:?} succeeded");
    }
}
