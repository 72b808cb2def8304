//! `cosnotify ior` and `cosnotify demo`.

use crate::support::{Service, cosnotify, failure_of};

fn output_of(arguments: &[&str]) -> String {
    let output = cosnotify().args(arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
fn the_ior_file_names_the_advertised_address() {
    let service = Service::new("iiop").args(&["--advertise", "notify.example.org:7"]).started();
    let shown = output_of(&["ior", service.path("factory.ior").to_str().unwrap()]);
    for expected in
        ["CosNotifyChannelAdmin/EventChannelFactory", "IIOP 1.2", "notify.example.org:7", "UTF-8, ISO-8859-1"]
    {
        assert!(shown.contains(expected), "{shown}");
    }
}

#[test]
fn a_url_is_decoded_as_json() {
    let shown: serde_json::Value =
        serde_json::from_str(&output_of(&["ior", "--json", "corbaloc::[::1]/a%20b"])).unwrap();
    let profile = &shown["profiles"][0];
    assert_eq!([&profile["kind"], &profile["address"], &profile["key"]], ["IIOP 1.0", "[::1]:2809", "a%20b"]);
}

#[test]
fn a_malformed_reference_is_a_usage_error() {
    for (reference, cause) in [("IOR:0g", "hexadecimal"), ("missing.ior", "cannot read missing.ior")] {
        let (code, message) = failure_of(cosnotify().args(["ior", reference]));
        assert!(code == 2 && message.contains(cause), "{message}");
    }
}

#[test]
fn the_demo_shows_each_kind_of_clean_up() {
    let shown = output_of(&["demo"]);
    for expected in
        ["display received", "reason=inactivity", "reason=delivery_failed", "archive received \"pump 3"]
    {
        assert!(shown.contains(expected), "no {expected} in:\n{shown}");
    }
    assert!(!shown.contains("reconnects_exhausted"), "{shown}");
}
