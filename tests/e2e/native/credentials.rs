//! The client through TLS and HTTP, with each kind of credential.

use cosnotify::client::Error;
use rustix::process::Signal;

use super::*;
use crate::support::{Token, password_hash};

const ANYTHING: &str = "allow = [{ rights = ['publish', 'subscribe'] }]";

#[tokio::test(flavor = "multi_thread")]
async fn every_transport_carries_the_whole_protocol_and_checks_credentials() {
    let (token, password) = (Token::new(), password_hash("s3cret"));
    let services = [("native", "tcp"), ("sslnative", "tls"), ("http", "http"), ("https", "https")];
    let closed = services.map(|(name, _)| format!("services.{name}.anonymous = []\n")).concat();
    let user = format!("password = '{password}'\ntokens = ['{}']\ncertificates = ['ann']", token.hash);
    let service = Service::new("native,sslnative,http,https,portmapper");
    let service = service.config(&format!("{closed}[users.ann]\n{user}\n{ANYTHING}")).tls(&["ann"]).started();
    std::fs::write(service.path("token"), format!("{}\r\n", token.secret)).unwrap();

    for (name, scheme) in services {
        let secure = matches!(scheme, "tls" | "https");
        let at = |url: String| {
            if secure { factory(&url).ca_file(service.path("tls/ca.pem")) } else { factory(&url) }
        };
        let direct = format!("{scheme}://{}", service.address(name));
        let mapped = format!(
            "{}/{name}?token_file={}",
            service.address("portmapper"),
            service.path("token").display()
        );
        let mut consumer = at(mapped).client().consumer(name).open().await.unwrap();
        let certificate = service.path("tls/ann.pem");
        let other = match secure {
            true => at(direct.clone()).certificate(&certificate, &certificate),
            false => at(direct.clone()).password("ann", "s3cret"),
        };
        let publisher = other.client().publisher(name).guaranteed().open().await.unwrap();
        tokio::join!(send_ticks(&publisher, 0..3000), expect_ticks(&mut consumer, 0..3000));

        let anonymous = at(direct.clone()).client().consumer(name).open().await;
        assert!(
            matches!(anonymous, Err(Error::Denied(_) | Error::Unauthenticated(_))),
            "{name}: {anonymous:?}"
        );
        assert!(matches!(at(direct.clone()).token("wrong").connect().await, Err(Error::Unauthenticated(_))));
        if secure {
            assert!(matches!(Client::connect(&direct).await, Err(Error::Tls(_))));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_durable_id_belongs_to_its_user_and_a_session_ends_with_its_right() {
    let (ann, bob) = (Token::new(), Token::new());
    let user = |name, token: &Token| format!("[users.{name}]\ntokens = ['{}']\n{ANYTHING}\n", token.hash);
    let (service, _) = start_with(&(user("ann", &ann) + &user("bob", &bob)));
    let archive =
        |token: &Token| factory(&url(&service)).token(&token.secret).client().consumer("plant").durable("a");
    archive(&ann).open().await.unwrap().close().await.unwrap();
    assert!(matches!(archive(&bob).open().await, Err(Error::Denied(text)) if text.contains("another user")));

    let mut consumer = archive(&ann).open().await.unwrap();
    let service = service.config(&user("bob", &bob));
    service.signal(Signal::HUP);
    assert!(matches!(patiently(consumer.receive()).await, Err(Error::Denied(_))));
}
