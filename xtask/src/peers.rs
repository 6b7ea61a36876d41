//! Installing the real clients that the interop tests and the benchmark run against.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{root, run};
use crate::system;

const REDISSON_VERSIONS: [&str; 2] = ["4.8.0", "3.52.0"];
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

pub(crate) fn install() -> Result<()> {
    require_jdk()?;
    let (sources, target) = (root().join("interop/peers"), root().join("target/peers"));
    for version in REDISSON_VERSIONS {
        let (pom, jars) = (sources.join("pom.xml"), target.join(format!("redisson-{version}")));
        refresh(&jars, &pom, || fetch_jars(&pom, version, &jars))?;
    }
    let (requirements, venv) = (sources.join("requirements.txt"), target.join("venv"));
    refresh(&venv, &requirements, || create_venv(&requirements, &venv))
}

/// Builds the benchmark's JVM and Go workers.
pub(crate) fn build_workers() -> Result<()> {
    let (sources, target) = (root().join("bench/peers"), root().join("target/peers"));
    require_jdk()?;
    let (pom, jars) = (sources.join("redisson/pom.xml"), target.join("bench-jars"));
    refresh(&jars, &pom, || fetch_jars(&pom, REDISSON_VERSIONS[0], &jars))?;
    let (worker, classes) = (sources.join("redisson/Worker.java"), target.join("bench-classes"));
    refresh(&classes, &worker, || {
        run(Command::new("javac")
            .arg("-cp")
            .arg(jars.join("*"))
            .arg("-d")
            .args([&classes, &worker]))
    })?;

    require(&["go", "version"], "golang-go", "go")?;
    let mut go = Command::new("go");
    go.current_dir(sources.join("go")).args(["build", "-o"]).arg(target.join("bench-go"));
    run(&mut go).context("the Go peers need Go 1.26; --rust-only leaves them out")
}

fn require_jdk() -> Result<()> {
    require(&["javac", "-version"], "default-jdk-headless", "temurin")
}

fn fetch_jars(pom: &Path, version: &str, jars: &Path) -> Result<()> {
    require(&["mvn", "--version"], "maven", "maven")?;
    run(Command::new("mvn")
        .args(["--quiet", "--batch-mode", COPY_JARS, "--file"])
        .arg(pom)
        .arg(format!("-Dredisson.version={version}"))
        .arg(format!("-DoutputDirectory={}", jars.display())))
}

fn create_venv(requirements: &Path, venv: &Path) -> Result<()> {
    require(&["python3", "-c", "import ensurepip"], "python3-venv", "python")?;
    run(Command::new("python3").args(["-m", "venv"]).arg(venv))?;
    run(Command::new(venv.join("bin/pip")).args(["install", "--quiet", "-r"]).arg(requirements))
}

/// Installs a system package unless `probe` succeeds.
fn require(probe: &[&str], debian: &str, homebrew: &str) -> Result<()> {
    match Command::new(probe[0]).args(&probe[1..]).output() {
        Ok(output) if output.status.success() => Ok(()),
        _ => system::install(debian, homebrew),
    }
}

/// Fills `dir` anew, unless it was completed from this very `manifest`.
fn refresh(dir: &Path, manifest: &Path, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    let (wanted, receipt) = (fs::read(manifest)?, dir.join("receipt"));
    if fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    eprintln!("xtask: installing {}", dir.display());
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    fill()?;
    Ok(fs::write(receipt, wanted)?)
}
