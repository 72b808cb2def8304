#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| cosnotify_fuzz::mqtt(data));
