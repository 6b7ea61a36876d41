//! Tests of the library against servers. All of it is in `tests/`.
