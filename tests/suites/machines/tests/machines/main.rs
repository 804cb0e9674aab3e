//! Broken and unusual machines of both vendors. Each test lays a machine out of copies of
//! `simt-test-mock-driver`, and runs itself again there, where simt finds them by its ordinary search.

#![cfg(target_os = "linux")]

mod contexts;
mod costs;
mod discovery;
mod drivers;
mod failures;
mod graphs;
mod growth;
mod lifetime;
mod machine;
mod mock;
mod peers;
mod pool;
mod program;
mod ranges;
mod search;
