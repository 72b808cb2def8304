//! Runs the commands of the guides as they are printed there.

use std::path::Path;
use std::process::Command;

use crate::support::Service;

/// In the page's output, `…` stands for any text.
fn shows(output: &str, printed: &str) -> bool {
    printed.split('…').try_fold(output, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

fn follow(page: &str) -> Service {
    let service = Service::start("native,admin");
    let binaries = Path::new(env!("CARGO_BIN_EXE_cosnotify")).parent().unwrap();
    let blocks = page.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() > 5);
    for step in steps {
        let (command, printed) = step.split_once('\n').unwrap_or((step, ""));
        let output = Command::new("sh")
            .args(["-c", command])
            .env_clear()
            .env("PATH", binaries.display().to_string() + ":/usr/bin:/bin")
            .env("COSNOTIFY_SERVER", format!("tcp://{}", service.address("native")))
            .env("COSNOTIFY_DATA_DIR", service.data_dir())
            .output()
            .unwrap();
        let shown = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && shows(&shown, printed.trim()), "{command}: {output:?}");
    }
    service
}

#[test]
fn the_history_guide_works_as_it_shows() {
    follow(include_str!("../../docs/history.md")).wait_for_log(&["operator action", "action=replay_past"]);
}

#[test]
fn getting_started_works_as_it_shows() {
    let service = follow(include_str!("../../docs/getting-started.md"));
    service.wait_for_log(&["proxy destroyed", "reason=operator", "discarded=2 client=pager"]);
}
