use futures_util::FutureExt;

use super::secret::TokenHash;
use super::*;

fn user(toml: &str) -> User {
    toml::from_str(toml).unwrap()
}

fn access(users: impl IntoIterator<Item = (&'static str, User)>) -> Access {
    let access = Access::default();
    access.replace(policy(users));
    access
}

fn policy(users: impl IntoIterator<Item = (&'static str, User)>) -> Policy {
    Policy {
        users: users.into_iter().map(|(name, user)| (name.to_owned(), user)).collect(),
        ..Policy::default()
    }
}

fn login(
    access: &Access,
    service: Service,
    address: &str,
    credential: Credential<'_>,
) -> Result<Principal, Denied> {
    let origin = Origin { service, peer: SocketAddr::new(address.parse().unwrap(), 1) };
    access.login(origin, None, credential).now_or_never().unwrap()
}

#[test]
fn a_grant_covers_only_its_rights_channels_and_groups() {
    let alice = user(
        "addresses = ['10.0.0.1']
        allow = [
            { rights = ['publish'], channels = ['plant.*'] },
            { rights = ['subscribe'], groups = ['archivers'] },
            { rights = ['administer'], channels = ['own'] },
        ]",
    );
    let alice = login(&access([("alice", alice)]), Service::Iiop, "10.0.0.1", Credential::None).unwrap();
    for (right, scope, expected) in [
        (Right::Publish, Scope::channel("plant.alarms"), true),
        (Right::Publish, Scope::channel("plant.alarms").in_group("any"), true),
        (Right::Publish, Scope::channel("orders"), false),
        (Right::Subscribe, Scope::channel("orders").in_group("archivers"), true),
        (Right::Subscribe, Scope::channel("orders").in_group("durable"), false),
        (Right::Subscribe, Scope::channel("orders"), false),
        (Right::Observe, Scope::channel("own"), true),
        (Right::Administer, Scope::SERVICE, false),
    ] {
        assert_eq!(alice.allows(right, scope), expected, "{right} on {scope}");
    }
}

#[test]
fn the_narrowest_range_names_the_user_but_never_on_an_admin_service() {
    let access =
        access([("room", user("addresses = ['10.1.2.0/24']")), ("site", user("addresses = ['10.0.0.0/8']"))]);
    for (address, expected) in
        [("10.1.2.3", Some("room")), ("::ffff:10.9.9.9", Some("site")), ("11.0.0.1", None)]
    {
        assert_eq!(login(&access, Service::Iiop, address, Credential::None).unwrap().user(), expected);
        assert_eq!(
            login(&access, Service::Admin, address, Credential::None).err(),
            Some(Denied::CredentialNeeded)
        );
    }
}

#[test]
fn replacing_a_token_ends_the_logins_that_used_it() {
    let holder = |token| User {
        tokens: vec![TokenHash::of(token)],
        allow: vec![Grant::everything()],
        ..User::default()
    };
    let access = access([("alice", holder("old"))]);
    let alice = login(&access, Service::Native, "::1", Credential::Token("old")).unwrap();
    let mut revoked = Box::pin(alice.revoked(Right::Subscribe, Scope::channel("a")));
    access.replace(policy([("alice", holder("old")), ("bob", holder("other"))]));
    assert!(alice.is_unrestricted() && revoked.as_mut().now_or_never().is_none());
    access.replace(policy([("alice", holder("new"))]));
    assert!(!alice.is_unrestricted() && revoked.now_or_never().is_some());
}

#[test]
fn a_connection_counts_against_the_cap_until_it_ends() {
    let access = access([("alice", user("addresses = ['::1']\ncaps.connections = 1"))]);
    let connect = || login(&access, Service::Iiop, "::1", Credential::None);
    let first = connect().unwrap();
    assert_eq!(connect().err(), Some(Denied::OverCap("user alice may have at most 1 connections".into())));
    drop(first);
    assert!(connect().is_ok());
}

#[test]
fn a_guess_that_is_not_waited_for_keeps_its_turn_and_counts_as_a_failure() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
    let (_context, access) = (runtime.enter(), access([]));
    let origin = Origin { service: Service::Http, peer: ([10, 0, 0, 1], 1).into() };
    let hang_up =
        || access.login(origin, None, Credential::Password { user: "a", password: "b" }).now_or_never();
    for _ in 0..5 {
        // No hash can end while the only thread for them is held.
        let (release, held) = std::sync::mpsc::channel::<()>();
        runtime.spawn_blocking(move || held.recv());
        assert!(hang_up().is_none() && hang_up().is_none());
        assert!(access.0.passwords.turn().now_or_never().is_none());
        drop(release);
        runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
    }
    assert_eq!(hang_up().and_then(Result::err), Some(Denied::Throttled));
}
