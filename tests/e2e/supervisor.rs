//! What a service manager is told.

use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{PATIENCE, Service};

#[test]
fn readiness_is_announced_once_the_service_listens() {
    let service = Service::new("iiop");
    let socket = UnixDatagram::bind(service.path("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut message = [0; 64];
        socket
            .recv(&mut message)
            .map(|length| String::from_utf8_lossy(&message[..length]).trim().to_owned())
            .ok()
    };
    let mut command = service.command();
    let mut process = command
        .env("NOTIFY_SOCKET", service.path("notify"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    let ready = hear();
    let listed = std::fs::read(service.data_dir().join("addresses.json")).unwrap_or_default();
    let listed: serde_json::Value = serde_json::from_slice(&listed).unwrap_or_default();
    let listens =
        listed["services"]["iiop"].as_str().is_some_and(|address| TcpStream::connect(address).is_ok());
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    let stopping = hear();
    assert!(process.wait().unwrap().success());
    assert_eq!((ready.as_deref(), listens, stopping.as_deref()), (Some("READY=1"), true, Some("STOPPING=1")));
}
