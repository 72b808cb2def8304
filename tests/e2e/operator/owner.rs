//! A channel that another node of a cluster has. The node that says so is a stand-in.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use serde_json::json;

use super::{Site, UNREACHABLE, command, output_of};
use crate::support::{Service, failure_of};

/// Answers one request with the word that the node `two` has the channel.
fn pointing_to(admin_url: Option<&str>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let body =
        json!({"error": "elsewhere", "message": "", "node": "two", "admin_url": admin_url}).to_string();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(socket, "HTTP/1.1 421 Misdirected Request\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
    });
    address
}

/// The command finds the stand-in as a local service, which shares its authority with `owner`.
fn at_first_node(owner: &Site, line: &str, admin_url: Option<&str>) -> Command {
    let (folder, ca_file) = (owner.0.path("one"), owner.0.path("tls/ca.pem"));
    let listed =
        json!({"version": 1, "pid": 1, "services": {"admin": pointing_to(admin_url)}, "ca_file": ca_file});
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("addresses.json"), listed.to_string()).unwrap();
    std::fs::write(folder.join("admin.token"), "for the first node").unwrap();
    let mut command = command(line);
    command.arg("--data-dir").arg(folder);
    command
}

#[test]
fn a_command_goes_on_to_the_owner_only_with_the_users_credential_and_verified_tls() {
    let owner = Site(Service::new("admin,ssladmin,native").config("[channels.alarms]").tls(&[]).started());
    let token = std::fs::read_to_string(owner.0.data_dir().join("admin.token")).unwrap();
    let secure = format!("https://{}", owner.0.address("ssladmin"));
    let plain = format!("http://{}", owner.0.address("admin"));
    let destroy = |admin_url| at_first_node(&owner, "channel destroy alarms --yes", admin_url);
    let refusal = |command: &mut Command, advice: &str| {
        let (exit, message) = failure_of(command);
        assert!(
            exit == UNREACHABLE && message.contains("node \"two\"") && message.contains(advice),
            "{message}"
        );
    };
    refusal(
        &mut destroy(Some(&secure)),
        &format!("on that node, or with --server {secure} and COSNOTIFY_TOKEN"),
    );
    refusal(destroy(Some(&plain)).env("COSNOTIFY_TOKEN", &token), &format!("with --server {plain}"));
    refusal(destroy(None).env("COSNOTIFY_TOKEN", &token), "runs no ADMIN service");

    // The same authority signed this one's certificate, but not for this address.
    let other = Service::new("ssladmin").args(&["--set", "services.ssladmin.listen=127.0.0.2:0"]);
    let certificate = format!("tls.certificate_file={}", owner.0.path("tls/server.pem").display());
    let other = other.args(&["--set", &certificate]).started();
    let misnamed = format!("https://{}", other.address("ssladmin"));
    let output = destroy(Some(&misnamed)).env("COSNOTIFY_TOKEN", &token).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("not valid for name"));
    assert!(!owner.0.log().contains("login refused") && !other.log().contains("login refused"));

    output_of(destroy(Some(&secure)).env("COSNOTIFY_TOKEN", &token));
    assert_eq!(owner.json("channel list"), json!([]));
}
