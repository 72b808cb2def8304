//! Two brokers on one database. Failures are tested on real processes, in `tests/cluster`.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::broker::{Broker, Error, Membership, NewChannel, Options};
use crate::model::{DocumentType, EventType, Group, LifeCycle, Node, Storage};
use crate::store::{Missing, Store, new_database};

async fn two_nodes() -> (Broker, Broker) {
    let location = new_database().await.location();
    let open = async |name: &str| {
        let node = Arc::new(Node { name: name.into(), addresses: Default::default() });
        let membership = Some(Membership { node, lease: Duration::from_secs(60) });
        let store = Store::at(&location, Missing::Create).await.unwrap();
        Broker::open(store, Options { membership, ..Options::default() }, Handle::current()).await.unwrap()
    };
    (open("one").await, open("two").await)
}

async fn until(holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came to hold");
}

#[tokio::test]
async fn groups_and_types_reach_the_other_node() {
    let (one, two) = two_nodes().await;
    two.assume_group(Group::open("configured", LifeCycle::ExplicitDestroy)).unwrap();
    let event_type = EventType::new("Plant", "Alarm");
    let declared = DocumentType::new(event_type.clone()).with_storage(Some(Storage::Guaranteed));
    one.declare_group(Group::open("pagers", LifeCycle::ExplicitDestroy)).await.unwrap();
    one.declare_document_type(declared.clone()).await.unwrap();
    until(|| two.group("pagers").is_some() && two.document_types() == [declared.clone()]).await;
    two.remove_group("pagers").await.unwrap();
    assert_eq!(two.remove_document_type(&event_type).await, Ok(true));
    until(|| one.group("pagers").is_none() && one.document_types().is_empty()).await;
    assert!(two.group("configured").is_some());
}

#[tokio::test]
async fn a_name_is_taken_once_and_known_everywhere_at_once() {
    let (one, two) = two_nodes().await;
    for name in (0..10).map(|round| format!("plant-{round}")) {
        let request = || NewChannel::persistent(&name);
        let (channel, other, refusal) =
            match tokio::join!(one.create_channel(request()), two.create_channel(request())) {
                (Ok(channel), Err(refusal)) => (channel, &two, refusal),
                (Err(refusal), Ok(channel)) => (channel, &one, refusal),
                _ => panic!("both or neither made {name}"),
            };
        assert_eq!(refusal, Error::NameTaken(name.clone()));
        assert!(matches!(other.locate_named(&name).await, Err(Error::Elsewhere(_))));
        channel.destroy().await.unwrap();
        assert!(channel.broker().channel_ids().is_empty());
    }
}
