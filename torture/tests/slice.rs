//! A short, seeded slice of the long runs, and the controls that must fail.

use std::process::Command;

/// Returns the report, having checked that it ends with `status`.
#[track_caller]
fn torture(args: &str, status: i32) -> String {
    let run = Command::new(env!("CARGO_BIN_EXE_torture")).args(args.split(' ')).output().unwrap();
    let [report, errors] = [run.stdout, run.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(run.status.code(), Some(status), "{report}{errors}");
    report
}

#[test]
fn real_servers_keep_the_promises() {
    torture("--faults 96 --round 16 --grants 1000 --crowd 2", 0);
}

#[test]
fn only_the_chosen_faults_are_injected() {
    let report = torture("--only move-address --faults 3 --round 3 --grants 0 --crowd 1", 0);
    assert!(report.contains(" 3 MoveAddress") && !report.contains("cluster"), "{report}");
    torture("--only move-address --topology single", 2);
}

#[test]
fn a_set_nx_lock_is_caught() {
    let report = torture("--control set-nx --faults 100 --round 2 --grants 0", 1);
    assert!(report.contains("VIOLATION: guards overlap"), "{report}");
}

#[test]
fn redbaton_without_its_grace_is_caught() {
    let report = torture("--control no-grace --faults 100 --round 2 --grants 0 --crowd 1", 1);
    assert!(report.contains("VIOLATION: guards overlap"), "{report}");
}

#[test]
fn simulated_seeds_keep_the_promises() {
    torture("simulate --seeds 200", 0);
}

#[test]
fn a_period_that_begins_during_the_wait_for_replicas_outlives_a_failover() {
    torture("simulate --seed 39475 --seeds 1", 0);
}

#[test]
fn a_deposed_primary_that_restarts_empty_confirms_no_new_round_of_a_latch() {
    torture("simulate --seed 45668 --seeds 1", 0);
}

#[test]
fn the_simulation_catches_a_missing_grace() {
    let report = torture("simulate --no-grace --topology single --seeds 40", 1);
    assert!(report.contains("guards overlap"), "{report}");
}

#[test]
fn a_seed_of_any_topology_replays_exactly_alone_or_among_others() {
    for topology in ["single", "pair", "sentinel", "one-shard", "two-shards", "three-shards"] {
        let history = |seeds: &str| {
            let report = torture(&format!("simulate --print --topology {topology} {seeds}"), 0);
            report.split_once("faults: ").unwrap().0.to_owned()
        };
        let apart = history("--seeds 1") + &history("--seed 1 --seeds 2 --jobs 1");
        assert!(apart.contains("granted") && apart == history("--seeds 3 --jobs 2"), "{topology}");
    }
}
