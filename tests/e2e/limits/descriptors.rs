//! Running out of descriptors.

use std::io::Read;
use std::net::TcpListener;
use std::time::Instant;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::corba_client::{Corba, TK_STRING, reference};
use super::*;
use crate::iiop::giop::{Out, Peer, out};
use crate::support::{cosnotify, eventually};

/// Backlogs are on disk, and silent connections stay.
const CONFIG: &str =
    "max_memory = '2MiB'\nrequest_timeout = '10m'\ndrain_timeout = '200ms'\n[channels.stored]\n";
/// Their events fill more than one segment of the journal.
const EVENTS_PER_SEGMENT: u32 = 17;

fn start(services: &str, config: &str, descriptors: usize) -> Service {
    let service = Service::new(services).config(&format!("{CONFIG}{config}")).tls(&[]);
    service.after(&format!("{CAPS}; ulimit -n {descriptors}")).started()
}

fn crowd(service: &Service, name: &str, size: usize) -> Vec<TcpStream> {
    (0..size).map(|_| service.connect(name)).collect()
}

/// About 1 MiB, with its number as its last byte.
fn large_event(number: u32) -> Out {
    out()
        .event_head()
        .long(TK_STRING)
        .long(0)
        .string(&("x".repeat(1 << 20) + &char::from(number as u8).to_string()))
}

fn next_number(corba: &mut Corba, consumer: &[u8]) -> u32 {
    corba.peer.call(consumer, "pull_structured_events", out().long(1)).unwrap().last_number()
}

fn process_file(service: &Service, name: &str) -> String {
    format!("/proc/{}/{name}", service.pid().as_raw_nonzero())
}

/// It neither spins nor fills the log, which would take a whole core.
#[track_caller]
fn assert_calm(service: &Service) {
    let ticks = || {
        let status = std::fs::read_to_string(process_file(service, "stat")).unwrap();
        status.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum::<u64>()
    };
    let rests = || {
        let (ticks_before, lines_before) = (ticks(), service.log().lines().count());
        std::thread::sleep(Duration::from_secs(1));
        (ticks() - ticks_before < 10 && service.log().lines().count() - lines_before < 10).then_some(())
    };
    assert!(eventually(rests).is_some(), "{}", service.log());
}

fn assert_sound_store(mut service: Service) {
    assert!(service.stop().success());
    let checked =
        cosnotify().args(["store", "check", "--data-dir"]).arg(service.data_dir()).output().unwrap();
    assert!(checked.status.success(), "{checked:?}");
}

#[test]
fn a_crowd_on_any_listener_stops_neither_the_store_nor_deliveries() {
    let (names, limit) = ("iiop,ssliop,native,sslnative,http,https,portmapper,admin,ssladmin", 128);
    let service = start(names, "[services.https.threads]\nmodel = 'dedicated'\nidle_timeout = '10ms'", limit);
    let (mut corba, began) = (Corba::new(&service, "stored"), Instant::now());
    let (supplier, puller) = (corba.supplier(), corba.consumer("pull", out().nil()));
    for name in names.split(',') {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // Looking up a name takes descriptors too.
        let address = ("localhost", listener.local_addr().unwrap().port());
        let pushed_to = corba.consumer("push", reference(&[address], b"peer"));
        let crowd = crowd(&service, name, limit);
        service.wait_for_log(&["connection refused", &format!("service={name} "), "limit of 128 open files"]);
        if name != "portmapper" {
            assert_eq!((&crowd[limit - 1]).read(&mut [0]).unwrap(), 0);
        }

        let count = if name == "ssladmin" { EVENTS_PER_SEGMENT } else { 1 };
        (1..=count).for_each(|number| corba.push(&supplier, &[large_event(number)]).unwrap());
        (1..=count).for_each(|number| assert_eq!(next_number(&mut corba, &puller), number));
        // A crowd of operators may leave nothing for calls, which then wait.
        let crowd = (!name.ends_with("admin")).then_some(crowd);
        assert_eq!(Peer::accept(&listener).serve_one().1.last_number(), 1, "{name}");
        corba.call(&pushed_to, "suspend_connection", out()).unwrap();
        if name == "iiop" {
            assert!(service.status_of(name)["refused"].as_u64().unwrap() > 0);
            assert_calm(&service);
        }
        drop(crowd);
        wait_until_fewer_are_open(&service, limit / 2);
    }
    let warnings = service.log().matches("connection refused").count() as u64;
    assert!(warnings <= 9 + 2 * began.elapsed().as_secs(), "{}", service.log());
    service.http("https").post("/v1/channels/stored/events", "{}").json(200);
    Corba::new(&service, "stored").supplier();
    assert_sound_store(service);
}

fn open_descriptors(service: &Service) -> usize {
    std::fs::read_dir(process_file(service, "fd")).unwrap().count()
}

#[track_caller]
fn wait_until_fewer_are_open(service: &Service, count: usize) {
    eventually(|| (open_descriptors(service) < count).then_some(())).unwrap();
}

#[test]
fn each_use_stops_at_its_reserve_and_a_call_that_waits_is_no_failure_of_its_peer() {
    let (limit, consumers) = (512, 80);
    let service = start("iiop,native,admin", "", limit);
    let settles_with = |free: usize| {
        let is_settled = || (limit - open_descriptors(&service) == free).then_some(());
        assert!(eventually(is_settled).is_some(), "{} are open", open_descriptors(&service));
    };
    let (mut corba, listener) = (Corba::new(&service, "stored"), TcpListener::bind("127.0.0.1:0").unwrap());
    let supplier = corba.supplier();
    (0..consumers).for_each(|_| drop(corba.consumer("push", out().object(listener.local_addr().unwrap()))));
    assert_calm(&service);

    let clients = crowd(&service, "native", limit - 100);
    assert_eq!(clients.last().unwrap().read(&mut [0]).unwrap(), 0);
    settles_with(stated("Descriptors that clients' connections"));
    corba.push(&supplier, &[out().event(1)]).unwrap();
    service.wait_for_log(&["calls to clients wait", "limit of 512 open files"]);
    settles_with(stated("Descriptors that calls"));
    let operators = crowd(&service, "admin", 50);
    assert_eq!(operators.last().unwrap().read(&mut [0]).unwrap(), 0);
    settles_with(stated("Descriptors that ADMIN connections"));
    assert_calm(&service);

    drop((clients, operators));
    let mut called: Vec<_> = (0..consumers).map(|_| Peer::accept(&listener)).collect();
    called.iter_mut().for_each(|consumer| assert_eq!(consumer.serve_one().1.last_number(), 1));
    assert!(!service.log().contains("peer failed"), "{}", service.log());
}

#[test]
fn with_no_descriptor_at_all_nothing_is_lost_and_everything_resumes() {
    let service = Service::new("iiop,http").config(CONFIG).after(&format!("{CAPS}; ulimit -Sn 64")).started();
    let (mut corba, listener) = (Corba::new(&service, "stored"), TcpListener::bind("127.0.0.1:0").unwrap());
    let (supplier, puller) = (corba.supplier(), corba.consumer("pull", out().nil()));
    (1..=4).for_each(|number| corba.push(&supplier, &[large_event(number)]).unwrap());
    corba.consumer("push", reference(&[("localhost", listener.local_addr().unwrap().port())], b"peer"));
    let mut reader = Corba::new(&service, "stored");
    reader.call(&puller, "_non_existent", out()).unwrap();

    let maximum = getrlimit(Resource::Nofile).maximum;
    let usual = prlimit(Some(service.pid()), Resource::Nofile, Rlimit { current: Some(3), maximum }).unwrap();
    assert_eq!(usual.current, maximum, "the soft limit was not raised");
    let mut newcomer = Corba::new(&service, "stored");
    service.wait_for_log(&["cannot accept connections", "Too many open files"]);
    let refused =
        (5..=2 * EVENTS_PER_SEGMENT).find(|&number| corba.push(&supplier, &[large_event(number)]).is_err());
    let refused = refused.expect("the journal needed no new segment");
    service.wait_for_log(&["persistent events are refused", "Too many open files"]);
    let pull = reader.peer.request(&puller, "pull_structured_events", out().long(0), &out().long(1));
    assert_silent(&reader.peer.stream);
    assert_calm(&service);

    prlimit(Some(service.pid()), Resource::Nofile, usual).unwrap();
    newcomer.push(&supplier, &[large_event(refused)]).unwrap();
    let mut pushed_to = Peer::accept(&listener);
    (5..=refused).for_each(|number| assert_eq!(pushed_to.serve_one().1.last_number(), number));
    assert_eq!(reader.peer.reply(pull).1.last_number(), 1);
    (2..=refused).for_each(|number| assert_eq!(next_number(&mut reader, &puller), number));
    assert_eq!(reader.pull(&puller), 0);
    assert!(!service.log().contains("peer failed"), "{}", service.log());
    drop(listener);
    assert_sound_store(service);
}
