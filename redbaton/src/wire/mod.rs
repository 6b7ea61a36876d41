//! The native format: which bucket a name lives in, and the bytes that the script reads and writes.

pub(crate) mod bucket;
pub(crate) mod call;
pub(crate) mod reply;
pub(crate) mod request;

use std::sync::LazyLock;

macro_rules! lua {
    ($file:literal) => {
        include_str!(concat!("../../lua/", $file, ".lua"))
    };
}

/// The script. Redis runs all of it on every call, so the parts that a batch may not need are
/// wrapped in functions.
#[rustfmt::skip]
pub(crate) const SCRIPT: &str = concat!(
    lua!("store"),
    lua!("bucket"),
    "local function load_mail()\n", lua!("mail"), "end\n",
    "local function load_line(mail)\n", lua!("line"), "end\n",
    "local function load_queue(mail)\n", lua!("records"), lua!("queue"), "return records, queue end\n",
    "local function load_calls(mail, records, queue)\n",
    lua!("inspect"), lua!("latch"), lua!("calls"), "end\n",
    "local function sweep(records, queue)\n", lua!("sweep"), "end\n",
    lua!("batch"),
);

pub(crate) static SCRIPT_DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());
