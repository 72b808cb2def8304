//! The functions of `cosnotify::fuzzing`, under a cap on memory.

use std::alloc::System;

use cap::Cap;
pub use cosnotify::fuzzing::*;

/// libFuzzer's own `-malloc_limit_mb` works only with a sanitizer, which needs a nightly compiler.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, 64 << 20);
