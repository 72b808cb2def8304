//! Credentials, rights, caps and reloading, on every service.

use std::io::Read;

use rustix::process::Signal;

use crate::doors::{ALL_SERVICES, DOORS, Door, Proof, Protocol, Refused, Visitor, accepted, corba, native};
use crate::iiop::giop::out;
use crate::support::{Service, Token, eventually, password_hash};

const PASSWORD: &str = "pässword: 1";
const CLOSED: &str = "
    [channels.a]
    [channels.b]
    [services]
    iiop.authenticate = ['address']
    ssliop.authenticate = ['certificate']
    native.authenticate = ['password', 'token']
    http.authenticate = ['password', 'token']
    sslnative.authenticate = ['password', 'token', 'certificate']
    https.authenticate = ['password', 'token', 'certificate']
";

/// A closed service with one user, alice, whose rights and address a test changes by reloading.
struct Site {
    service: Service,
    token: Token,
    password_hash: String,
}

impl Site {
    fn new() -> Self {
        let service = Service::new(ALL_SERVICES).tls(&["alice", "stranger"]).config(CLOSED).started();
        Self { service, token: Token::new(), password_hash: password_hash(PASSWORD) }
    }

    fn let_alice(&self, address: &str, allow: &str) {
        let Self { service, token, password_hash } = self;
        let secrets =
            format!("password = '{password_hash}'\ntokens = ['{}']\ncertificates = ['alice']", token.hash);
        reload(
            service,
            &format!("{CLOSED}[users.alice]\n{secrets}\naddresses = ['{address}']\nallow = [{allow}]"),
        );
    }

    /// Alice, by each method that the door has.
    fn alices(&self, door: Door) -> Vec<Visitor<'_>> {
        self.visitors(
            door,
            [
                Proof::Password("alice", PASSWORD),
                Proof::Token(&self.token.secret),
                Proof::Certificate("alice"),
            ],
        )
    }

    fn impostors(&self, door: Door) -> Vec<Visitor<'_>> {
        self.visitors(
            door,
            [Proof::Password("alice", "guess"), Proof::Token("cn_guess"), Proof::Certificate("stranger")],
        )
    }

    fn visitors<'a>(&'a self, door: Door, proofs: [Proof<'a>; 3]) -> Vec<Visitor<'a>> {
        let usable = match door.0 {
            "iiop" => &[Proof::None],
            "ssliop" => &proofs[2..],
            "native" | "http" | "admin" => &proofs[..2],
            _ => &proofs[..],
        };
        usable.iter().map(|&proof| Visitor { service: &self.service, door, proof }).collect()
    }
}

fn reload(service: &Service, config: &str) {
    std::fs::write(service.path("cosnotify.toml"), config).unwrap();
    service.admin().post("/v1/reload", "").json(204);
}

fn refusal(door: Door, kind: Refused) -> Option<Refused> {
    Some(if door.1 == Protocol::Giop { Refused::NoPermission } else { kind })
}

/// Whether it may publish on the channel, and whether it may subscribe.
async fn attempts(visitor: Visitor<'_>, channel: &str) -> [Option<Refused>; 2] {
    [visitor.publish(channel, 1).await.err(), visitor.subscribe(channel).await.err()]
}

#[tokio::test(flavor = "multi_thread")]
async fn every_normal_service_refuses_no_credential_a_wrong_one_and_too_few_rights() {
    let mut site = Site::new();
    for door in DOORS {
        // So many wrong guesses would otherwise be throttled.
        site.service.restart();
        let (unknown, forbidden) = (refusal(door, Refused::Unknown), refusal(door, Refused::Forbidden));
        site.let_alice("192.0.2.1", "{ rights = ['administer'] }");
        let anonymous = Visitor { service: &site.service, door, proof: Proof::None };
        for visitor in site.impostors(door).into_iter().chain([anonymous]) {
            assert_eq!(attempts(visitor, "a").await, [unknown; 2], "{door:?} {:?}", visitor.proof);
        }
        for (allow, expected) in [
            ("", [forbidden; 2]),
            ("{ rights = ['observe'] }", [forbidden; 2]),
            ("{ rights = ['publish'] }", [None, forbidden]),
            ("{ rights = ['subscribe'], channels = ['a*'] }", [forbidden, None]),
            ("{ rights = ['administer'], channels = ['b'] }", [forbidden; 2]),
            ("{ rights = ['publish', 'subscribe'], groups = ['durable'] }", [forbidden; 2]),
            ("{ rights = ['administer'], channels = ['a'] }", [None; 2]),
        ] {
            site.let_alice("127.0.0.0/8", allow);
            for alice in site.alices(door) {
                assert_eq!(attempts(alice, "a").await, expected, "{door:?} {:?} {allow}", alice.proof);
            }
        }
    }
    let log = site.service.log();
    for name in ["iiop", "ssliop", "native", "sslnative", "http", "https"] {
        for kind in ["login", "access"] {
            assert!(log.contains(&format!("WARN {kind} refused service={name} ")), "{kind} {name}");
        }
    }
    assert!([PASSWORD, "guess", &site.token.secret].iter().all(|secret| !log.contains(secret)));
}

#[test]
fn corba_clients_need_the_right_to_administer_channels() {
    let site = Site::new();
    for (allow, expected) in
        [("'publish', 'subscribe', 'observe'", Some(Refused::NoPermission)), ("'administer'", None)]
    {
        site.let_alice("127.0.0.1", &format!("{{ rights = [{allow}] }}"));
        for (door, channel) in DOORS[..2].iter().zip([b"a", b"b"]) {
            let mut peer = site.alices(*door)[0].peer();
            for (key, operation, arguments) in [
                (&b"NotificationService"[..], "create_channel", out().long(0).long(0)),
                (channel, "set_qos", out().properties(&[("MaxEventsPerConsumer", 5)])),
                (channel, "set_admin", out().properties(&[("MaxConsumers", 5)])),
                (channel, "destroy", out()),
            ] {
                assert_eq!(
                    peer.call(key, operation, arguments).err().map(corba),
                    expected,
                    "{door:?} {operation}"
                );
            }
        }
    }
}

/// The routes come from each service's own description, so that a new one cannot be forgotten.
#[test]
fn every_http_route_refuses_no_credential_a_wrong_one_and_too_few_rights() {
    let mut site = Site::new();
    for name in ["http", "https", "admin", "ssladmin"] {
        site.service.restart();
        let door = Door(name, Protocol::Json);
        site.let_alice("192.0.2.1", "{ rights = ['administer'] }");
        let alice = site.alices(door)[1].http();
        let session = if name.starts_with("http") { alice.open_session("a", "") } else { String::new() };
        let description = alice.get("/openapi.json").json(200);
        site.let_alice("192.0.2.1", "");
        // The impostor comes last, since it gets the address throttled.
        for (who, http, refusals) in [
            ("nobody", site.service.http(name), &[401][..]),
            ("alice", alice, &[403]),
            ("an impostor", site.impostors(door)[1].http(), &[401, 429]),
        ] {
            for (route, methods) in description["paths"].as_object().unwrap() {
                let path = route.replace("/v1/sessions/{session}", &session).replace("{channel}", "a");
                let path: Vec<_> =
                    path.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
                let is_open = ["/healthz", "/readyz"].contains(&route.as_str())
                    || (who, route.as_str()) == ("alice", "/v1/ior");
                for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
                    let status = http.request(&method, &path.join("/"), "{}").unwrap().status;
                    let expected = match route.as_str() {
                        // The credential follows the upgrade, in `Hello` or CONNECT.
                        "/v1/native" | "/v1/channels/{channel}/mqtt" => &[426],
                        _ if is_open => &[200],
                        _ => refusals,
                    };
                    assert!(expected.contains(&status), "{name}: {who}: {method} {route}: {status}");
                }
            }
        }
    }
}

#[test]
fn an_observer_reads_the_admin_api_but_changes_nothing() {
    let site = Site::new();
    site.let_alice("127.0.0.1", "{ rights = ['observe'] }");
    for name in ["admin", "ssladmin"] {
        assert_eq!(site.service.http(name).get("/v1/services").status, 401);
        for alice in site.alices(Door(name, Protocol::Json)) {
            assert_eq!(alice.http().get("/v1/services").status, 200, "{:?}", alice.proof);
            assert_eq!(alice.http().post("/v1/reload", "").status, 403, "{:?}", alice.proof);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_right_that_is_taken_away_stops_connected_consumers() {
    let site = Site::new();
    site.let_alice("127.0.0.1", "{ rights = ['subscribe'] }");
    let mut subscribers = Vec::new();
    for door in DOORS {
        subscribers.push((door, site.alices(door)[0].subscribe("a").await.unwrap()));
    }
    let mut stream = site.service.http("http").token(&site.token.secret).get("/v1/channels/a/stream");
    site.let_alice("127.0.0.1", "{ rights = ['publish'] }");
    site.alices(DOORS[0])[0].publish("a", 1).await.unwrap();
    for (door, mut subscriber) in subscribers {
        assert_eq!(subscriber.next().await.err(), refusal(door, Refused::Forbidden), "{door:?}");
    }
    let (name, why) = stream.message();
    assert_eq!((name.as_str(), &why["error"]), ("end", &"forbidden".into()));
}

#[test]
fn a_hang_up_reloads_the_rules_unless_they_have_a_mistake() {
    let service = Service::start("http");
    let edit = |config: &str, logged: &str| {
        std::fs::write(service.path("cosnotify.toml"), config).unwrap();
        service.signal(Signal::HUP);
        service.wait_for_log(&[logged]);
    };
    edit("services.http.anonymous = [{ rights = ['publish'], channels = ['open'] }]", "rules reloaded");
    edit("services.http.anonymus = []", "did you mean `anonymous`?");
    assert_eq!(service.http("http").post("/v1/channels/open/events", "{}").status, 200);
    assert_eq!(service.http("http").post("/v1/channels/other/events", "{}").status, 403);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_durable_id_and_a_session_belong_to_their_user_who_is_capped() {
    let (alice, bob) = (Token::new(), Token::new());
    let user = |name, token: &Token| {
        format!("[users.{name}]\ntokens = ['{}']\nallow = [{{ rights = ['subscribe'] }}]\n", token.hash)
    };
    let config =
        format!("caps = {{ channels = 1, clients = 2 }}\n{}{}", user("alice", &alice), user("bob", &bob));
    let mut service = Service::new("native,http").config(&config).started();
    let durable = r#"{"client_id": "c"}"#;
    let session = service.http("http").token(&alice.secret).open_session("a", durable);
    assert_eq!(service.http("http").token(&bob.secret).get(&format!("{session}/events")).status, 403);
    service.restart();

    for proof in [Proof::Token(&bob.secret), Proof::None] {
        let visitor = Visitor { service: &service, door: Door("http", Protocol::Native), proof };
        assert_eq!(
            accepted(visitor.http().post("/v1/channels/a/sessions", durable)).err(),
            Some(Refused::Forbidden)
        );
        let opened = visitor.client().await.unwrap().consumer("a").durable("c").open().await;
        assert_eq!(opened.err().map(native), Some(Refused::Forbidden));
    }
    let is_logged = || (service.log().matches("belongs to another user").count() == 5).then_some(());
    assert!(eventually(is_logged).is_some(), "{}", service.log());

    let alice = service.http("http").token(&alice.secret);
    assert_eq!(alice.post("/v1/channels/second/sessions", "").json(403)["error"], "over_cap");
    alice.open_session("a", "");
    assert_eq!(alice.post("/v1/channels/a/sessions", "").json(403)["error"], "over_cap");
    alice.open_session("a", durable);
}

#[test]
fn guessing_is_throttled_even_when_a_guess_is_right() {
    let service = Service::start("admin");
    let guess = || service.http("admin").token("guess").get("/v1/services").status;
    assert_eq!([(); 10].map(|()| guess()), [401; 10]);
    // A failure is forgiven every few seconds, which a slow machine may take.
    assert!((0..20).any(|_| guess() == 429 && service.admin().get("/v1/services").status == 429));
    assert_eq!(service.http("admin").get("/healthz").status, 200);
}

#[test]
fn a_service_can_be_limited_to_some_addresses_and_some_users() {
    let token = Token::new();
    let config = format!(
        "services = {{ portmapper.allow_from = ['192.0.2.0/24'], http.users = ['local-admin'] }}
        users.alice = {{ tokens = ['{}'], allow = [{{ rights = ['administer'] }}] }}",
        token.hash
    );
    let service = Service::new("http,admin,portmapper").config(&config).started();
    assert_eq!(service.connect("portmapper").read(&mut [0]).unwrap(), 0);
    service.wait_for_log(&["connection refused", "service=portmapper", "allow_from"]);
    assert_eq!(service.http("http").token(&token.secret).get("/openapi.json").status, 403);
    assert_eq!(service.http("admin").token(&token.secret).get("/openapi.json").status, 200);
}
