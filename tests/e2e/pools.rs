//! Connection limits and thread pools, watched through the admin API.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{Reply, Service, eventually};

fn served_connection(service: &Service) -> TcpStream {
    let mut socket = service.connect("http");
    socket.write_all(b"HEAD /openapi.json HTTP/1.1\r\nHost: h\r\n\r\n").unwrap();
    assert_eq!(Reply::read(Box::new(socket.try_clone().unwrap())).unwrap().status, 200);
    socket
}

fn wait_for(service: &Service, field: &str, expected: u64) {
    let reached = eventually(|| (service.status_of("http")[field] == expected).then_some(()));
    assert!(reached.is_some(), "{field} is not {expected}: {}", service.status_of("http"));
}

/// The operating system's own count, where it can be asked.
fn wait_for_real_threads(service: &Service, expected: usize) {
    if cfg!(target_os = "linux") {
        let name = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("comm")).ok();
        let count = || {
            let tasks = std::fs::read_dir(format!("/proc/{}/task", service.pid().as_raw_nonzero())).unwrap();
            tasks.flatten().filter_map(name).filter(|name| name == "http\n").count()
        };
        assert!(eventually(|| (count() == expected).then_some(())).is_some(), "{} threads", count());
    }
}

#[test]
fn a_dedicated_pool_grows_refuses_at_its_maximum_and_shrinks_to_its_minimum() {
    let config = "[services.http.threads]\nmodel = 'dedicated'\nmin = 2\nmax = 5\nidle_timeout = '300ms'";
    let service = Service::new("http,admin").config(config).started();
    wait_for(&service, "threads", 2);
    let clients: Vec<_> = (0..5).map(|_| served_connection(&service)).collect();
    wait_for(&service, "threads", 5);
    wait_for_real_threads(&service, 5);

    assert_eq!(service.connect("http").read(&mut [0]).unwrap(), 0);
    service.wait_for_log(&["connection refused", "service=http", "all 5 threads are in use"]);
    wait_for(&service, "refused", 1);

    drop(clients);
    wait_for(&service, "threads", 2);
    wait_for_real_threads(&service, 2);
    served_connection(&service);
}

#[test]
fn a_shared_pool_serves_many_quiet_connections_on_few_threads() {
    let service = Service::new("http,admin").config("[services.http.threads]\nmin = 2\nmax = 4").started();
    let _clients: Vec<_> = (0..50).map(|_| service.connect("http")).collect();
    wait_for(&service, "connections", 50);
    wait_for(&service, "threads", 2);
    wait_for_real_threads(&service, 0);
}

#[test]
fn a_service_refuses_connections_beyond_its_limit_until_one_ends() {
    let service = Service::new("http,admin").config("[services.http]\nmax_connections = 2").started();
    let (first, _second) = (served_connection(&service), served_connection(&service));
    assert_eq!(service.connect("http").read(&mut [0]).unwrap(), 0);
    service.wait_for_log(&["connection refused", "max_connections is 2"]);
    drop(first);
    wait_for(&service, "connections", 1);
    served_connection(&service);
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_clients_nor_the_exit() {
    // The service itself has the pipe open for reading, and never reads it.
    let mut service = Service::new("http").after("mkfifo unread; exec 2<>unread").started();
    let name = "x".repeat(1000);
    for number in 0..200 {
        let mut socket = service.connect("http");
        let path = format!("/v1/channels/{name}{number}/sessions");
        write!(socket, "POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 2\r\n\r\n{{}}").unwrap();
        assert_eq!(Reply::read(Box::new(socket)).unwrap().status, 201);
    }
    assert!(service.stop().success());
}
