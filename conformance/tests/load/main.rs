//! Loads under which nothing may stall. Each takes the whole machine, so they run one at a time.

mod crowds;
mod dead;
mod renewals;
mod support;
