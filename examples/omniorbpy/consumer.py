"""Prints the alarms above severity 1 until Ctrl-C. Usage: consumer.py [CHANNEL_URL] [ORB options]"""

import sys
import threading

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyComm__POA
import CosNotifyFilter
from omniORB import CORBA

DEFAULT_URL = "corbaloc::127.0.0.1:6809/EventChannel"


class Consumer(CosNotifyComm__POA.StructuredPushConsumer):
    def __init__(self) -> None:
        self.disconnected = threading.Event()

    def push_structured_event(self, event: CN.StructuredEvent) -> None:
        fields = {field.name: field.value.value() for field in event.filterable_data}
        body = event.remainder_of_body.value()
        print(*filter(None, [event.header.fixed_header.event_name, fields, body]), flush=True)

    def offer_change(self, added: list[CN.EventType], removed: list[CN.EventType]) -> None:
        pass

    def disconnect_structured_push_consumer(self) -> None:
        self.disconnected.set()


def main() -> None:
    orb = CORBA.ORB_init(sys.argv)
    url = sys.argv[1] if len(sys.argv) > 1 else DEFAULT_URL
    orb.resolve_initial_references("RootPOA").the_POAManager.activate()
    channel = orb.string_to_object(url)._narrow(Admin.EventChannel)
    proxy, _ = channel.default_consumer_admin.obtain_notification_push_supplier(Admin.STRUCTURED_EVENT)
    proxy = proxy._narrow(Admin.StructuredProxyPushSupplier)

    severe = channel.default_filter_factory.create_filter("EXTENDED_TCL")
    severe.add_constraints([CosNotifyFilter.ConstraintExp([CN.EventType("Plant", "Alarm")], "$severity > 1")])
    proxy.add_filter(severe)
    # If a delivery fails, the service keeps the event and tries five more times, a second apart.
    reliability = CN.Property(CN.ConnectionReliability, CORBA.Any(CORBA.TC_short, CN.Persistent))
    proxy.set_qos([reliability, CN.Property("MaxReconnectAttempts", CORBA.Any(CORBA.TC_long, 5))])

    consumer = Consumer()
    proxy.connect_structured_push_consumer(consumer._this())
    print("waiting for alarms", flush=True)
    try:
        consumer.disconnected.wait()
    except KeyboardInterrupt:
        proxy.disconnect_structured_push_supplier()
        severe.destroy()


if __name__ == "__main__":
    main()
