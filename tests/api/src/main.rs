//! Prints each public item in the rustdoc JSON file that it is given, one a line.

/// Users rely on `Send`, `Sync` and `Unpin`. The other automatic traits are no promise.
const UNPROMISED: [&str; 4] =
    ["::Freeze for", "::UnsafeUnpin for", "::UnwindSafe for", "::RefUnwindSafe for"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("usage: cosnotify-api RUSTDOC_JSON")?;
    for item in public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?.items() {
        let line = item.to_string();
        if !UNPROMISED.iter().any(|marker| line.contains(marker)) {
            println!("{line}");
        }
    }
    Ok(())
}
