//! Benchmarks of the stores, through the real binary and the Rust client.
//!
//! ```text
//! cargo bench --bench store -- backlog [EVENTS]
//! cargo bench --bench store -- cluster postgres://…     a database with no cluster in it
//! ```

mod backlog;
mod cluster;
mod node;

use serde::{Deserialize, Serialize};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const TYPE: &str = "Bench/Reading";

/// As a StructuredEvent it takes about 330 bytes.
#[derive(Serialize, Deserialize)]
struct Reading<Text> {
    number: u64,
    padding: Text,
}

fn reading(number: u64) -> Reading<&'static str> {
    const PADDING: &[u8] = &[b'x'; 220];
    Reading { number, padding: str::from_utf8(PADDING).unwrap_or_default() }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["backlog"] => backlog::run(10_000_000).await,
        ["backlog", events] => backlog::run(events.parse()?).await,
        ["cluster", url] => cluster::run(url).await,
        _ => Err("give `backlog [EVENTS]` or `cluster URL`".into()),
    }
}
