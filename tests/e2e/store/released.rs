//! What a released service stored still means what it did: the fixture is a backup of a whole site.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::iiop::giop::{Out, Peer, out};
use crate::support::{Service, cosnotify};

const SERVICES: &str = "admin,iiop,native";
const STRUCTURED_EVENT: u32 = 1;
const TK_SHORT: u32 = 2;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Runs an operator's command. ` | ` sets off an argument with spaces.
fn run(service: &Service, line: &str) -> Vec<u8> {
    let (mut parts, mut command) = (line.split(" | "), cosnotify());
    command.args(parts.next().unwrap().split(' ')).args(parts).current_dir(service.path(""));
    command.env("COSNOTIFY_DATA_DIR", service.data_dir());
    let output =
        command.env("COSNOTIFY_SERVER", format!("tcp://{}", service.address("native"))).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    output.stdout
}

fn column(service: &Service, line: &str, pointer: &str) -> Value {
    let rows: Vec<Value> = serde_json::from_slice(&run(service, &format!("{line} --json"))).unwrap();
    rows.iter().map(|row| row.pointer(pointer).cloned()).collect()
}

fn name(id: &str) -> Out {
    out().long(1).string(id).string("")
}

#[test]
fn a_site_of_format_1_goes_on_where_it_stopped() {
    let service = Service::new(SERVICES);
    run(&service, &format!("store restore | {}", fixture("site-1.backup").display()));
    let service = service.started();

    // The Naming Service gives out the references as they were made, so this tests their keys too.
    let mut peer = Peer::connect(service.address("iiop"));
    let [supplier, consumer] =
        ["supplier", "consumer"].map(|id| peer.call(b"NameService", "resolve", name(id)).unwrap().key());
    for body in [0, 5] {
        peer.call(&supplier, "push_structured_event", out().event(body)).unwrap();
    }
    // 0 is filtered out, 1 was taken before the backup, and the mapping filter puts 4 first.
    let pulled = [(); 4].map(|()| peer.call(&consumer, "pull_structured_event", out()).unwrap().event());
    assert_eq!(pulled, [4, 2, 3, 5]);
    service.wait_for_log(&["reconnection callback dropped", "id=1"]);

    assert_eq!(
        column(&service, "client browse plant pager", "/event/data"),
        json!([{"n": 3, "at": "Größe"}])
    );
    assert_eq!(column(&service, "dead-letter list plant", "/event/data/n"), json!([2]));
    assert_eq!(column(&service, "group list", "/name"), json!(["durable", "pagers", "transient"]));
    assert_eq!(column(&service, "type list", "/storage"), json!(["guaranteed"]));
    publish(&service, [1, 4]);
    assert_eq!(column(&service, "dead-letter list plant", "/event/data/n"), json!([2, 3]));
}

fn publish(service: &Service, numbers: impl IntoIterator<Item = u32>) {
    let lines = numbers.into_iter().map(|n| format!("{}\n", json!({"n": n, "at": "Größe"})));
    std::fs::write(service.path("events.json"), lines.collect::<String>()).unwrap();
    run(service, "publish plant --type Plant/Alarm events.json");
}

/// For a new format, which gets a fixture of its own. That of a released format never changes.
#[test]
#[ignore = "it writes a fixture"]
fn write_site() {
    let mut service = Service::start(SERVICES);
    write_corba_objects(&service);
    run(&service, "channel create plant");
    run(&service, "group create pagers --life-cycle explicit_destroy --subscribe Plant/*");
    run(&service, "type create Plant/Alarm --storage guaranteed");
    run(
        &service,
        "client create plant pager MaxEventsPerConsumer=1 --group pagers --type Plant/* --filter | $n > 1",
    );
    publish(&service, 1..=3);
    assert!(service.stop().success());
    run(&service, &format!("store backup | {}", fixture("site-1.backup").display()));
}

fn write_corba_objects(service: &Service) {
    let mut peer = Peer::connect(service.address("iiop"));
    let mut call =
        |key: &[u8], operation: &str, arguments: Out| peer.call(key, operation, arguments).unwrap();
    let own = |out: Out, key: &[u8]| reference(out, service.address("iiop"), key);
    let durable = out().properties(&[("ConnectionReliability", 1), ("EventReliability", 1)]).long(0);
    let channel = call(b"NotificationService", "create_channel", durable).key();
    let roles = [("supplier", "push", "consumer"), ("consumer", "pull", "supplier")];
    let [supplier, consumer] = roles.map(|(role, flow, proxy)| {
        let admin = call(&channel, &format!("new_for_{role}s"), out().long(0)).key();
        let obtain = format!("obtain_notification_{flow}_{proxy}");
        let proxy = call(&admin, &obtain, out().long(STRUCTURED_EVENT)).key();
        call(&proxy, &format!("connect_structured_{flow}_{role}"), out().nil());
        call(b"NameService", "bind", own(name(role), &proxy));
        proxy
    });

    let factory = call(&channel, "_get_default_filter_factory", out()).key();
    let (grammar, only) = (|| out().string("EXTENDED_TCL"), |text| out().long(1).long(0).string(text));
    let filter = call(&factory, "create_filter", grammar()).key();
    call(&filter, "add_constraints", only("$remainder_of_body > 0"));
    call(&consumer, "add_filter", own(out(), &filter));
    let mapping = call(&factory, "create_mapping_filter", grammar().long(TK_SHORT).short(0)).key();
    call(&mapping, "add_mapping_constraints", only("$remainder_of_body == 4").long(TK_SHORT).short(9));
    call(&consumer, "_set_priority_filter", own(out(), &mapping));

    for body in 1..=4 {
        call(&supplier, "push_structured_event", out().event(body));
        if body == 1 {
            call(&consumer, "pull_structured_event", out());
        }
    }
    // No service can call port 0, so the fixture reaches nothing on the machine that opens it.
    call(b"NotificationService", "register_callback", out().object(([127, 0, 0, 1], 0).into()));
}

fn reference(before: Out, address: SocketAddr, key: &[u8]) -> Out {
    let profile =
        out().raw(&[0, 1, 2]).string(&address.ip().to_string()).short(address.port()).octets(key).long(0);
    before.string("").long(1).long(0).octets(&profile.0)
}
