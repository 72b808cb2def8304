//! `cosnotify bench`. These check what it counts, never how fast anything is.

use serde_json::Value;

use crate::support::{Service, cosnotify, failure_of};

fn report(arguments: &[&str]) -> Value {
    let output = cosnotify().args(["bench", "--json", "--duration=200ms"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn assert_every_event_arrived(report: &Value, consumers: u64) {
    for phase in report["phases"].as_array().unwrap() {
        let published = phase["published"].as_u64().unwrap();
        assert!(published > 0, "{report}");
        assert_eq!(phase["delivered"], published * consumers, "{report}");
        let latencies =
            ["p50", "p90", "p99", "p999", "max"].map(|key| phase["latency_us"][key].as_f64().unwrap());
        assert!(latencies[0] > 0.0 && latencies.is_sorted(), "{report}");
    }
}

#[test]
fn both_protocols_are_measured_on_a_store_that_is_then_removed() {
    let disk = tempfile::tempdir().unwrap();
    for protocol in ["native", "iiop"] {
        let disk = disk.path().to_str().unwrap();
        let report = report(&[
            "--protocol",
            protocol,
            "--publishers=2",
            "--consumers=3",
            "--guaranteed",
            "--disk",
            disk,
        ]);
        assert_eq!(
            [&report["phases"][0]["phase"], &report["phases"][1]["phase"]],
            ["flat out", "one at a time"]
        );
        assert_every_event_arrived(&report, 3);
    }
    assert_eq!(disk.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_running_service_gets_no_more_than_the_rate() {
    let service = Service::start("native");
    let report = report(&["--server", &format!("tcp://{}", service.address("native")), "--rate=100"]);
    assert_eq!(report["own_service"], false);
    assert!(report["phases"][0]["published"].as_u64().unwrap() <= 20, "{report}");
    assert_every_event_arrived(&report, 1);
}

#[test]
fn the_table_has_rates_and_percentiles() {
    let output = cosnotify().args(["bench", "--duration=50ms"]).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    for piece in ["volatile events of 256 bytes", "Delivered/s", "p99 µs", "one at a time"] {
        assert!(table.contains(piece), "{table}");
    }
}

#[test]
fn bad_flags_are_named() {
    for (arguments, cause) in [
        (&["--consumers=0"][..], "--consumers"),
        (&["--size=1GiB"], "at most 512KiB"),
        (&["--duration=0s"], "from 1ms"),
        (&["--disk=no/such/folder"], "cannot write in no/such/folder"),
        (&["--protocol=iiop", "--server=tcp://127.0.0.1:1"], "own service"),
    ] {
        let (code, message) = failure_of(cosnotify().arg("bench").args(arguments));
        assert!(code == 2 && message.contains(cause), "{message}");
    }
}
