//! The native format: which bucket a name lives in, and the bytes that the script reads and writes.

pub(crate) mod bucket;
pub(crate) mod call;
mod history;
mod operations;
pub(crate) mod reply;
pub(crate) mod request;

use std::sync::LazyLock;

pub(crate) use self::operations::full_id;

macro_rules! lua {
    ($file:literal) => {
        include_str!(concat!("../../lua/", $file, ".lua"))
    };
}

/// A file that fills the table of its name, when `use_<name>()` first asks for that.
#[rustfmt::skip]
macro_rules! on_demand {
    ($name:literal) => {
        concat!(
            "local ", $name, "\n",
            "local function use_", $name, "()\n",
                "if ", $name, " then return ", $name, " end\n",
                $name, " = {}\n",
                lua!($name),
            "return ", $name, " end\n",
        )
    };
}

/// The script. Redis runs all of it on every call, and even defining a function costs, so the parts
/// that a batch may not need are skipped or wrapped.
#[rustfmt::skip]
pub(crate) const SCRIPT: &str = concat!(
    lua!("store"),
    lua!("bucket"),
    lua!("identity"),
    "if not is_stamped then\n", lua!("stamp"), "end\n",
    lua!("grace"),
    lua!("access"),
    lua!("express"),
    "local deliver\n",
    "if postponed_length > 0 or sweep_at <= now then\n",
        lua!("fields"),
        lua!("mail"),
        "local function load_line()\n", lua!("line"), "end\n",
        "local function load_queue()\n",
            lua!("budget"),
            on_demand!("backlog"), on_demand!("probe"), on_demand!("rounds"), on_demand!("replicas"),
            lua!("records"),
            on_demand!("observers"),
            lua!("queue"),
            "function queue.load_calls()\n", lua!("inspect"), lua!("latch"), lua!("calls"), "end\n",
            "function queue.sweep()\n", lua!("sweep"), "end\n",
        "return queue end\n",
        lua!("batch"),
    "end\n",
    lua!("commit"),
);

pub(crate) static SCRIPT_DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    /// The files share their locals, so only a whole script can be checked.
    #[test]
    fn the_scripts_pass_luacheck() {
        for script in [super::SCRIPT, crate::interop::wire::SCRIPT] {
            let mut luacheck = Command::new("luacheck")
                .args(["--no-color", "-"])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("no luacheck on PATH; `cargo xtask test` installs it");
            luacheck.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
            let report = luacheck.wait_with_output().unwrap();
            assert!(report.status.success(), "{}", String::from_utf8_lossy(&report.stdout));
        }
    }
}
