//! How the commands find a service, and what they say when they cannot.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Background, DENIED, Site, UNREACHABLE, USAGE, assert_line, command, output_of};
use crate::support::{Service, eventually, failure_of, password_hash};

#[test]
fn a_service_is_reached_by_address_with_a_token_or_a_password() {
    let user = format!(
        "[users.ann]\npassword = {:?}\nallow = [{{ rights = [\"observe\"] }}]",
        password_hash("sésame")
    );
    let site = Site::configured(&user);
    let token = std::fs::read_to_string(site.0.data_dir().join("admin.token")).unwrap();
    for server in [format!("http://{}/", site.0.address("admin")), site.0.address("portmapper").to_string()] {
        let status = || command(&format!("status --json --server {server}"));
        assert_line(&output_of(status().env("COSNOTIFY_TOKEN", &token)), &["local-admin"]);
        assert_line(
            &output_of(status().args(["--user", "ann"]).env("COSNOTIFY_PASSWORD", "sésame")),
            &["ann"],
        );
        let (exit, message) = failure_of(&mut status());
        assert!(exit == DENIED && message.contains("COSNOTIFY_TOKEN"), "{message}");
    }
}

#[test]
fn the_local_token_is_not_sent_to_another_service() {
    let (site, other) = (Site::start(), Site::start());
    site.run(&format!("status --server http://{}", site.0.address("admin")));
    site.fails(&format!("status --server http://{}", other.0.address("admin")), DENIED, "needs a credential");
}

#[test]
fn tls_is_used_with_the_local_authority_or_a_client_certificate() {
    let user = "[users.ann]\ncertificates = [\"ann\"]\nallow = [{ rights = [\"observe\"] }]";
    let site = Site(Service::new("ssladmin,native").config(user).tls(&["ann"]).started());
    assert_eq!(site.json("status")["user"], "local-admin");
    let server = format!("--server https://localhost:{}", site.0.address("ssladmin").port());
    assert_eq!(
        site.json(&format!("status {server} --ca-file tls/ca.pem --certificate-file tls/ann.pem"))["user"],
        "ann"
    );
    assert_eq!(failure_of(&mut command(&format!("status {server}"))).0, UNREACHABLE);
}

#[test]
fn an_absent_service_gives_advice() {
    let mut site = Site::start();
    site.fails(&format!("status --server {}", site.0.address("admin")), UNREACHABLE, "put http://");
    site.fails("status --server tcp://localhost:1", USAGE, "--server takes");
    site.0.kill();
    site.fails("subscribe alarms", UNREACHABLE, "check that the service runs");
    assert_line(&site.run("store check"), &["the store is sound"]);
    site.fails("channel list", UNREACHABLE, "check that the service runs");
    site.fails("channel list --data-dir nowhere", UNREACHABLE, "start one with `cosnotify serve`");
    Site(Service::start("native")).fails("status", UNREACHABLE, "neither admin nor ssladmin");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_line(&output_of(&mut command(&format!("completions {shell}"))), &["dead-letter"]);
    }
}

#[test]
fn the_kept_demo_is_lively_and_cleans_up() {
    let mut demo =
        Background(command("demo --keep").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("/#login=")));
    let folder = lines.next().unwrap().split_once("--data-dir ").unwrap().1.to_owned();
    let delivering = || {
        let list = output_of(command("channel list --json").args(["--data-dir", &folder]));
        let list: Vec<Value> = serde_json::from_str(&list).unwrap();
        list.iter().filter(|channel| channel["events"]["delivered"] != 0).count()
    };
    eventually(|| (delivering() == 4).then_some(())).unwrap();
    kill_process(Pid::from_child(&demo.0), Signal::INT).unwrap();
    assert!(eventually(|| demo.0.try_wait().unwrap()).unwrap().success());
    assert!(!std::path::Path::new(&folder).exists());
}
