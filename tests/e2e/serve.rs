//! Starting, announcing, logging and stopping.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::{Reply, Service, eventually, failure_of};

#[test]
fn it_says_where_it_is_and_stops_cleanly_on_either_signal() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut service = Service::start("iiop,admin");
        service.wait_for_log(&[&format!("corbaloc::{}/NotificationService", service.address("iiop"))]);
        assert!(std::fs::read_to_string(service.path("factory.ior")).unwrap().starts_with("IOR:"));
        let _idle = service.connect("iiop");
        service.signal(signal);
        assert!(service.exit_status().success());
        assert!(service.log().ends_with("INFO service stopped\n"), "{}", service.log());
        assert!(!service.log().contains("WARN") && !service.data_dir().join("addresses.json").exists());
    }
}

#[test]
fn a_request_under_way_is_answered_before_it_stops() {
    let mut service = Service::start("http");
    let mut socket = service.connect("http");
    let head =
        "POST /v1/channels/a/events HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    socket.write_all(head.as_bytes()).unwrap();
    assert_eq!(Reply::read(Box::new(socket.try_clone().unwrap())).unwrap().status, 100);
    // As a wrapper does that signals its child and then the group.
    service.signal(Signal::TERM);
    service.signal(Signal::INT);
    eventually(|| TcpStream::connect(service.address("http")).err()).unwrap();
    socket.write_all(b"{}").unwrap();
    assert_eq!(Reply::read(Box::new(socket)).unwrap().json(503)["error"], "stopping");
    assert!(service.exit_status().success());
}

#[test]
fn a_later_signal_ends_the_drain() {
    let mut service = Service::new("http").config("drain_timeout = '1h'\nrequest_timeout = '1h'").started();
    let mut socket = service.connect("http");
    let head =
        "POST /v1/channels/a/events HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    socket.write_all(head.as_bytes()).unwrap();
    assert_eq!(Reply::read(Box::new(socket.try_clone().unwrap())).unwrap().status, 100);
    eventually(|| {
        service.signal(Signal::TERM);
        service.log().contains("stopped by a second signal").then_some(())
    })
    .unwrap();
    assert_eq!(service.exit_status().code(), Some(1));
}

#[test]
fn what_prevents_a_start_is_named_in_one_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (setting, code, cause) in [
        (
            format!("services.iiop.listen={taken}"),
            1,
            format!("cannot listen on {taken} for iiop: Address already in use"),
        ),
        ("ior_file=missing/factory.ior".into(), 1, "cannot write missing/factory.ior".into()),
        ("data_dir=cosnotify.toml/data".into(), 1, "cannot create cosnotify.toml/data".into()),
        ("tls.ca_file=missing.pem".into(), 2, "cannot use missing.pem".into()),
        (
            "log_format=xml".into(),
            2,
            "--set log_format: unknown name `xml`; expected one of text, json".into(),
        ),
    ] {
        let service = Service::new("iiop").args(&["--set", &setting]);
        let (actual, line) = failure_of(&mut service.command());
        assert!(actual == code && line.contains(&cause), "{actual}: {line}");
        assert!(!service.path("factory.ior").exists());
    }
}

#[test]
fn a_reference_for_standard_output_is_added_to_the_log_that_it_leads_to() {
    let service = Service::new("iiop").args(&["--set", "ior_file=/dev/stdout"]);
    std::fs::write(service.path("service.log"), "an earlier run\n").unwrap();
    let service = service.started();
    service.wait_for_log(&["service started"]);
    assert!(service.log().starts_with("an earlier run\n") && service.log().contains("\nIOR:"));
}

#[test]
fn a_second_process_leaves_the_first_ones_files_alone() {
    let first = Service::start("admin");
    let data_dir = format!("data_dir={}", first.data_dir().display());
    let before = std::fs::read(first.data_dir().join("addresses.json")).unwrap();
    failure_of(&mut Service::new("admin").args(&["--set", &data_dir]).command());
    assert_eq!(std::fs::read(first.data_dir().join("addresses.json")).unwrap(), before);
    first.admin().get("/v1/services").json(200);
}

#[test]
fn the_admin_token_is_for_its_owner_only_and_outlives_a_restart() {
    let mut service = Service::start("admin");
    let file = service.data_dir().join("admin.token");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let token = std::fs::read_to_string(file).unwrap();
    service.restart();
    service.http("admin").token(token.trim()).get("/v1/services").json(200);
    assert!(!service.log().contains(token.trim()));
    assert_eq!(service.http("admin").get("/healthz").text(), "ok\n");
    assert_eq!(service.http("admin").get("/readyz").text(), "ready\n");
}

#[test]
fn a_json_log_has_one_object_a_line() {
    let service = Service::new("admin").args(&["--log-format", "json"]).started();
    service.http("admin").get("/v1/services");
    let entry: serde_json::Value = serde_json::from_str(&service.wait_for_log(&["login refused"])).unwrap();
    assert_eq!((&entry["level"], &entry["service"]), (&"WARN".into(), &"admin".into()));
}

#[test]
fn the_port_mapper_lists_each_service_with_or_without_a_greeting() {
    let config = "instance = 'plant'\n[services.https]\nadvertise = ':443'";
    let service = Service::new("native,https,admin,portmapper").tls(&[]).config(config).started();
    let port = |name| service.address(name).port();
    let expected = format!(
        "101 plant {}\nnative tcp NORMAL {}\nhttps https NORMAL 443\nadmin tcp ADMIN {}\nportmapper tcp PORTMAPPER {}\n.\n",
        env!("CARGO_PKG_VERSION"),
        port("native"),
        port("admin"),
        port("portmapper"),
    );
    for greeting in ["101\n", "101\r\n", ""] {
        let (mut socket, mut list) = (service.connect("portmapper"), String::new());
        socket.write_all(greeting.as_bytes()).unwrap();
        socket.read_to_string(&mut list).unwrap();
        assert_eq!(list, expected);
    }
}

#[test]
fn silent_connections_are_closed_on_every_service() {
    let names = "iiop,ssliop,native,sslnative,http,https,admin,ssladmin";
    let service = Service::new(names).tls(&[]).config("request_timeout = '200ms'").started();
    let sockets: Vec<_> = names.split(',').map(|name| (name, service.connect(name))).collect();
    for (name, mut socket) in sockets {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0, "{name}");
    }
}

#[test]
fn references_hold_the_advertised_address() {
    let service = Service::new("iiop").args(&["--advertise", "notify.example:4711"]).started();
    service.wait_for_log(&[
        "corbaloc::notify.example:4711/",
        &format!("(bound to {})", service.address("iiop")),
    ]);
    let reference = std::fs::read_to_string(service.path("factory.ior")).unwrap();
    let decoded = crate::support::cosnotify().args(["ior", reference.trim()]).output().unwrap().stdout;
    let decoded = String::from_utf8(decoded).unwrap();
    assert!(
        decoded.contains("notify.example") && decoded.contains("4711") && !decoded.contains("127.0.0.1"),
        "{decoded}"
    );
}
