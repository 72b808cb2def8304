//! Who may do what through the admin API.

use serde_json::Value;

use super::{DENIED, Site, column, output_of};
use crate::support::{Token, failure_of};

fn user(name: &str, token: &Token, grant: &str) -> String {
    format!("[users.{name}]\ntokens = [{:?}]\nallow = [{{ {grant} }}]\n", token.hash)
}

/// A body that each operation would accept, so that nothing but rights can refuse it.
fn body_for(id: &str) -> &'static str {
    match id {
        "learn_type" => r#"{"type": "Plant/Alarm"}"#,
        "create_channel" | "create_client" | "name_channel" => r#"{"name": "new"}"#,
        "create_webhook" => r#"{"name": "new", "webhook": {"url": "http://127.0.0.1:1"}}"#,
        "replay_dead_letters" | "discard_dead_letters" => r#"{"ids": []}"#,
        "explain" | "publish_as_test_client" => r#"{"event": {"data": {}}}"#,
        "move_channel" => r#"{"node": "north"}"#,
        "declare_group" => r#"{"life_cycle": "explicit_destroy"}"#,
        _ if id.starts_with("set_qos") => r#"{"qos": {"Priority": 1}}"#,
        _ => "",
    }
}

#[test]
fn every_described_operation_needs_its_right() {
    let (monitor, publisher) = (Token::new(), Token::new());
    let users = user("monitor", &monitor, r#"rights = ["observe"]"#)
        + &user("pub", &publisher, r#"rights = ["publish"]"#);
    let site = Site::configured(&format!("{users}[types.durable]"));
    site.run("client create alarms archive");
    let description = site.0.admin().get("/openapi.json").json(200);
    let mut open_to_monitor = Vec::new();
    for (template, item) in description["paths"].as_object().unwrap() {
        let values = [
            ("channel", "alarms"),
            ("admin", "c0"),
            ("client", "archive"),
            ("name", "durable"),
            ("id", "1"),
            ("session", "1"),
        ];
        let path = values
            .iter()
            .fold(template.clone(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
        for (method, operation) in item.as_object().unwrap() {
            let (id, nobody) = (operation["operationId"].as_str().unwrap(), site.0.http("admin"));
            let status =
                [nobody.clone(), nobody.clone().token(&publisher.secret), nobody.token(&monitor.secret)].map(
                    |caller| caller.request(&method.to_uppercase(), &path, body_for(id)).unwrap().status,
                );
            match status {
                [200, 200, 200] => assert!(["healthy", "ready"].contains(&id), "{id} is open"),
                [401, 403, 200 | 204] => open_to_monitor.push(id),
                _ => assert_eq!(status, [401, 403, 403], "{id}"),
            }
        }
    }
    open_to_monitor.retain(|id| {
        !["list_", "show_", "get_"].iter().any(|verb| id.starts_with(verb)) && !id.contains("console")
    });
    open_to_monitor.sort();
    assert_eq!(open_to_monitor, ["explain", "metrics"]);
    site.0.wait_for_log(&["operator action"]);
    assert_eq!(site.0.log().matches("operator action").count(), 1);
}

#[test]
fn a_monitor_reads_no_events() {
    let monitor = Token::new();
    let site = Site::configured(&user("monitor", &monitor, r#"rights = ["observe"]"#));
    site.run("client create alarms archive");
    for line in [
        "client browse alarms archive",
        "dead-letter list alarms",
        "channel tap alarms",
        "client explain alarms archive --next",
    ] {
        let (exit, message) = failure_of(site.command(line).env("COSNOTIFY_TOKEN", &monitor.secret));
        assert!(exit == DENIED && message.contains("no right to subscribe"), "{line}: {message}");
    }
}

#[test]
fn an_operator_of_one_channel_sees_no_other() {
    let token = Token::new();
    let site = Site::configured(&user("ann", &token, r#"rights = ["administer"], channels = ["logs"]"#));
    site.run("channel create logs");
    for line in ["create alarms kept", "create alarms gone", "destroy alarms gone --yes", "create logs own"] {
        site.run(&format!("client {line}"));
    }
    let as_ann = |line| {
        let mut command = site.command(line);
        command.env("COSNOTIFY_TOKEN", &token.secret).arg("--json");
        command
    };
    let names =
        |line| column(&serde_json::from_str::<Value>(&output_of(&mut as_ann(line))).unwrap(), "/name");
    assert_eq!(
        ["channel list", "client list", "teardown list"].map(names),
        [vec!["logs"], vec!["own"], vec![]]
    );
    for line in
        ["channel show alarms", "channel show 0", "channel show absent", "teardown list 0", "group list"]
    {
        assert_eq!(failure_of(&mut as_ann(line)).0, DENIED, "{line}");
    }
    output_of(&mut as_ann("client suspend logs own"));
    site.0.wait_for_log(&[
        "operator action user=ann",
        "action=suspend_client channel=1 channel_name=logs object=c0.1",
    ]);
}

#[test]
fn a_console_link_logs_in_once_and_for_as_long_as_its_credential_holds() {
    let token = Token::new();
    let site = Site::configured(&user("ann", &token, r#"rights = ["observe"]"#));
    let link = output_of(site.command("console").env("COSNOTIFY_TOKEN", &token.secret));
    let ticket = link.trim().strip_prefix(&format!("http://{}/#login=", site.0.address("admin"))).unwrap();
    let bearing = |token: &str| site.0.http("admin").token(token);
    let log_in = |token: &str| bearing(token).post("/v1/console/session", "");
    assert_eq!(bearing(ticket).get("/v1/status").status, 401);
    let [first, second] =
        [ticket, &token.secret].map(|proof| log_in(proof).json(200)["token"].as_str().unwrap().to_owned());
    assert_eq!((log_in(ticket).status, log_in(&first).status), (401, 403));
    assert_eq!(bearing(&first).get("/v1/status").json(200)["user"], "ann");
    assert_eq!(bearing(&first).request("DELETE", "/v1/channels/alarms", "").unwrap().status, 403);

    bearing(&second).request("DELETE", "/v1/console/session", "").unwrap().json(204);
    assert_eq!(bearing(&second).get("/v1/status").status, 401);
    std::fs::write(site.0.path("cosnotify.toml"), "").unwrap();
    site.run("service reload");
    assert_eq!(bearing(&first).get("/v1/status").status, 403);
    assert!(!site.0.log().contains(ticket) && !site.0.log().contains(&first));
}

#[test]
fn other_sites_can_neither_drive_the_api_nor_frame_the_console() {
    let site = Site::start();
    for (header, value) in [("Origin", "http://other.example"), ("Sec-Fetch-Site", "same-site")] {
        assert_eq!(site.0.admin().header(header, value).post("/v1/channels", r#"{"name": "x"}"#).status, 403);
    }
    let page = site.0.http("admin").get("/");
    assert!(
        page.status == 200
            && page.head.contains("default-src 'none'")
            && page.head.contains("frame-ancestors 'none'")
    );
}
