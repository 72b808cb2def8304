//! Tests of the real binary, over sockets. They are one program, since linking takes longer than running.
#![cfg(feature = "server")]

mod access;
mod bench;
mod command_line;
mod config;
mod doors;
mod embedding;
mod guides;
mod history;
mod http_api;
mod iiop;
#[cfg(target_os = "linux")]
mod limits;
mod native;
mod operator;
mod pools;
mod serve;
mod store;
mod supervisor;
mod support;
mod tls;
