//! Tests of the real binary, over sockets. They are one program, since linking takes longer than running.
#![cfg(feature = "server")]

mod command_line;
mod iiop;
mod supervisor;
mod support;
