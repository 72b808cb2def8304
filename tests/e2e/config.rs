//! The configuration file, and what overrides it.

use std::process::Command;

use tempfile::TempDir;

use crate::support::{Service, cosnotify, failure_of};

fn check(folder: &TempDir, contents: impl AsRef<[u8]>) -> Command {
    let file = folder.path().join("site.toml");
    std::fs::write(&file, contents).unwrap();
    let mut command = cosnotify();
    command.args(["config", "check"]).arg(file);
    command
}

fn services(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    String::from_utf8(output.stdout).unwrap().lines().skip(1).map(words).collect()
}

#[test]
fn an_empty_file_gives_the_default_services_on_loopback() {
    let expected =
        ["iiop 127.0.0.1:6809", "native 127.0.0.1:0", "admin 127.0.0.1:0", "portmapper 127.0.0.1:7676"];
    assert_eq!(services(&mut check(&TempDir::new().unwrap(), "")), expected);
}

#[test]
fn the_example_is_valid_as_it_is_and_with_every_line_in_force() {
    let example =
        String::from_utf8(cosnotify().args(["config", "example"]).output().unwrap().stdout).unwrap();
    let folder = TempDir::new().unwrap();
    assert_eq!(services(&mut check(&folder, &example)), services(&mut check(&folder, "")));

    let is_prose = |line: &&str| *line == "#" || line.starts_with("# ") && !line.starts_with("#  ");
    let settings = example.lines().filter(|line| !is_prose(line)).map(|line| line.trim_start_matches('#'));
    cosnotify().arg("certificate").arg(folder.path().join("tls")).output().unwrap();
    let listed = services(&mut check(&folder, settings.collect::<Vec<_>>().join("\n")));
    assert!(listed.contains(&"https 127.0.0.1:7643".to_owned()), "{listed:?}");
}

#[test]
fn the_file_is_read_as_editors_save_it() {
    let text = "# Größe\r\n[services.iiop]\r\nlisten = 1234\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let folder = TempDir::new().unwrap();
    for bytes in [
        text.as_bytes().to_vec(),
        marked.as_bytes().to_vec(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ] {
        assert_eq!(services(&mut check(&folder, bytes))[0], "iiop 127.0.0.1:1234");
    }
}

#[test]
fn the_environment_overrides_the_file_and_flags_override_both() {
    let folder = TempDir::new().unwrap();
    let file = "[services]\niiop.listen = 1\nnative.listen = 1\nadmin.listen = 1\nportmapper.enabled = false\nhttp.listen = 1";
    let mut command = check(&folder, file);
    command.envs([
        ("COSNOTIFY_NATIVE", ":2"),
        ("COSNOTIFY_ADMIN", ":2"),
        ("COSNOTIFY__SERVICES__HTTP__LISTEN", "2"),
    ]);
    command.args(["--admin", "[::1]:3"]);
    assert_eq!(
        services(&mut command),
        ["iiop 127.0.0.1:1", "native 127.0.0.1:2", "http 127.0.0.1:2", "admin [::1]:3"]
    );
    assert_eq!(services(command.args(["--services", "iiop"])), ["iiop 127.0.0.1:1"]);
    let (_, line) = failure_of(command.env("COSNOTIFY__DRAIN_TIMEOUT", "soon"));
    assert!(line.contains("COSNOTIFY__DRAIN_TIMEOUT: \"soon\" is not a duration"), "{line}");
}

#[test]
fn an_override_wins_over_any_spelling_and_is_blamed_for_its_own_mistakes() {
    let service = Service::new("admin").config("default_qos.ping_interval = '1s'\n[channels.a]");
    let service = service.args(&["--set", "default_qos.PingInterval=2s"]).started();
    let qos = service.admin().get("/v1/channels/a/qos").json(200);
    assert_eq!(
        qos.as_array().unwrap().iter().find(|one| one["name"] == "PingInterval").unwrap()["text"],
        "2s"
    );

    let folder = TempDir::new().unwrap();
    for (flag, expected) in [
        ("--set=default_qos.Timeout=soon", "--set default_qos.Timeout: Timeout takes"),
        ("--data-dir=~/data", "--data-dir: only a shell knows `~`"),
    ] {
        let (_, line) = failure_of(check(&folder, "default_qos.Timeout = '1s'").arg(flag));
        assert!(line.contains(expected), "{line}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_a_secret_is_not() {
    let folder = TempDir::new().unwrap();
    for (text, expected) in [
        ("\ndata-dir = 'x'", "line 2: unknown key `data-dir`; did you mean `data_dir`?"),
        (
            "[services.iiop]\r\nmax_conections = 1",
            "line 2: unknown key `max_conections`; did you mean `max_connections`?",
        ),
        ("\n\n[services.iop]", "line 3: unknown name `iop`; did you mean `iiop`?"),
        (
            "[services.http.threads]\nmodel = 'dedicate'",
            "line 2: unknown name `dedicate`; did you mean `dedicated`?",
        ),
        ("[services.http.threads]\nmax = 2\nmin = 3", "line 3: min is above max"),
        ("[services.http]\nmax_connections = -1", "line 2: "),
        ("request_timeout = 30", "line 1: \"30\" is not a duration with a unit"),
        ("\nrequest_timeout = 30s", "line 2: "),
        ("[caps]\nclients = '5'", "line 2: expected a whole number, without quotes"),
        ("create_channels = 'false'", "line 1: expected true or false, without quotes"),
        ("\ninstance =\u{a0}'a'", "the line has a no-break space"),
        ("max_memory = 256", "line 1: max_memory is at least 1MiB"),
        ("[default_qos]\nTimeout = 30", "line 2: Timeout takes a duration such as 500ms or 30s, not \"30\""),
        ("max_memory = '1 gig'", "line 1: \"1 gig\" is not a size"),
        (
            "[default_qos]\nPingIntervall = '1s'",
            "line 2: unknown property `PingIntervall`; did you mean `PingInterval`?",
        ),
        ("[channels.a.qos]\nTimeout = '1s'\nPriority = 40000", "line 3: \"Priority\" is out of range"),
        ("[channels.a.qos]\nOrderPolicy = 'sorted'", "line 2: OrderPolicy takes one of"),
        ("[services.admin]\nauthenticate = ['none']", "line 2: admin always needs a credential"),
        ("[services.iiop]\nauthenticate = ['password']", "line 2: iiop carries no passwords"),
        ("[services.iiop]\nallow_from = [\n'10.0.0.0/33']", "\"10.0.0.0/33\" is not an address"),
        (
            "[users.alice]\n[services.http]\nusers = ['alise']",
            "line 3: unknown user `alise`; did you mean `alice`?",
        ),
        (
            "[users.a]\ncertificates = ['x']\n[users.b]\ncertificates = ['x']",
            "line 3: users a and b share a certificate",
        ),
        ("[users.a]\npassword = 'hunter2'", "line 2: this is not an argon2 hash"),
        ("[users.a]\ntokens = 'hunter2'", "line 2: expected a list"),
        ("\ndata_dir = '~/data'", "line 2: only a shell knows `~`"),
        ("[channels.a]\nior_file = ''", "line 2: the path is empty"),
        ("[groups.g]\nlife_cycle = 'explicit_destroy'\npublish = ['']", "line 3: a pattern is empty"),
        ("[groups.g]\nlife_cycle = 'explicit_destroy'\nmembers = ['x']", "line 3: unknown user `x`"),
        (
            "[groups.g]\nlife_cycle = 'destroy_on_disconnect'\nmax_reconnect_duration = '1h'",
            "line 1: max_reconnect_duration needs the life cycle explicit_destroy",
        ),
        ("\n[types.'Plant/*']", "line 2: a type is declared by its whole name"),
        ("[services.https]", "https needs tls.certificate_file"),
    ] {
        let (code, line) = failure_of(&mut check(&folder, text));
        assert!(code == 2 && line.contains(expected) && !line.contains("hunter2"), "{text}: {line}");
    }
}

#[test]
fn declared_channels_groups_and_types_are_in_force() {
    let config = r#"
        create_channels = false
        default_qos = { MaxEventsPerConsumer = 2, DiscardPolicy = "Fifo" }
        channels = { open = {}, strict.qos.StrictTypes = true }
        groups.readers = { life_cycle = "destroy_on_disconnect", publish = [] }
        types = { "Plant/Alarm" = {}, "Plant/Base".publishable = false }
    "#;
    let service = Service::new("http").config(config).started();
    let http = service.http("http");
    for (target, status) in [
        ("other/events", 404),
        ("open/events?type=Plant/Other", 200),
        ("open/events?type=Plant/Base", 403),
        ("open/events?group=readers", 403),
        ("strict/events?type=Plant/Alarm", 200),
        ("strict/events?type=Plant/Other", 403),
    ] {
        assert_eq!(http.post(&format!("/v1/channels/{target}"), "{}").status, status, "{target}");
    }
    let session = http.open_session("open", "{}");
    http.post("/v1/channels/open/events", r#"{"n":1} {"n":2} {"n":3}"#).json(200);
    assert_eq!(http.pull_numbers(&session), [2, 3]);
}
