//! What each right lets a CORBA client do.

use super::giop::{Out, out};
use super::{DURABLE, Route, STRUCTURED_EVENT};
use crate::support::Service;

fn granting(rights: &str) -> String {
    format!("[services.iiop]\nanonymous = [{{ rights = [{rights}] }}]")
}

#[test]
fn each_operation_takes_its_right() {
    let mut service = Service::start("iiop");
    let mut route = Route::new(&service, DURABLE);
    let puller = route.pull_consumer();
    let [consumers, suppliers, filters] = ["for_consumers", "for_suppliers", "_get_default_filter_factory"]
        .map(|operation| route.peer.call(&route.channel, operation, out()).unwrap().key());
    let (style, none) = (out().long(STRUCTURED_EVENT), out().long(0));
    let operations: [(&[u8], &str, Out, &[&str]); 10] = [
        (b"NotificationService", "create_channel", none.clone().long(0), &[]),
        (b"TAO_MonitorAndControl", "get_statistic_names", out(), &["observe"]),
        (&route.channel, "get_qos", out(), &["publish", "subscribe", "observe"]),
        (&route.channel, "set_qos", none.clone(), &[]),
        (&consumers, "set_qos", none, &[]),
        (&consumers, "obtain_notification_pull_supplier", style.clone(), &["subscribe"]),
        (&suppliers, "obtain_notification_push_consumer", style, &["publish"]),
        (&filters, "create_filter", out().string("EXTENDED_TCL"), &["publish", "subscribe"]),
        (&route.supplier, "push_structured_event", out().event(1), &["publish"]),
        (&puller, "try_pull_structured_event", out(), &["subscribe"]),
    ];
    for right in ["publish", "subscribe", "observe", "administer"] {
        service = service.config(&granting(&format!("{right:?}"))).started();
        let mut peer = super::Peer::connect(service.address("iiop"));
        for (key, operation, arguments, enough) in &operations {
            let refusal = peer.call(key, operation, arguments.clone()).err();
            let expected = right != "administer" && !enough.contains(&right);
            let expected = expected.then_some("IDL:omg.org/CORBA/NO_PERMISSION:1.0");
            assert_eq!(refusal.as_deref(), expected, "{operation} with the right to {right}");
        }
    }
}

#[test]
fn a_proxy_is_its_makers_alone() {
    let user = |name| {
        format!("[users.{name}]\naddresses = [\"127.0.0.1/32\"]\nallow = [{{ rights = [\"publish\"] }}]")
    };
    let mut service = Service::start("iiop");
    let mut route = Route::new(&service, DURABLE);
    service = service.config(&user("alice")).started();
    route.peer = super::Peer::connect(service.address("iiop"));
    route.supplier = route.attach("push", "supplier", out().nil());
    route.push(1);

    service = service.config(&user("bob")).started();
    route.peer = super::Peer::connect(service.address("iiop"));
    assert!(route.try_push(out().event(2)).unwrap_err().contains("NO_PERMISSION"));
    service.wait_for_log(&["access refused", "user=bob"]);
}
