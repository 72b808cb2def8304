//! The `cosnotify` command.

fn main() {}
