"""Sends three alarms. Usage: supplier.py [CHANNEL_URL] [ORB options]"""

import sys

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
from omniORB import CORBA
from omniORB.any import to_any

DEFAULT_URL = "corbaloc::127.0.0.1:6809/EventChannel"


def alarm(source: str, severity: int) -> CN.StructuredEvent:
    header = CN.EventHeader(CN.FixedEventHeader(CN.EventType("Plant", "Alarm"), source), [])
    return CN.StructuredEvent(header, [CN.Property("severity", to_any(severity))], to_any("overheated"))


def main() -> None:
    orb = CORBA.ORB_init(sys.argv)
    url = sys.argv[1] if len(sys.argv) > 1 else DEFAULT_URL
    channel = orb.string_to_object(url)._narrow(Admin.EventChannel)
    proxy, _ = channel.default_supplier_admin.obtain_notification_push_consumer(Admin.STRUCTURED_EVENT)
    proxy = proxy._narrow(Admin.StructuredProxyPushConsumer)
    # A supplier that needs no callbacks connects as nil.
    proxy.connect_structured_push_supplier(None)
    for severity in (1, 2, 3):
        proxy.push_structured_event(alarm(f"pump-{severity}", severity))
    proxy.disconnect_structured_push_consumer()


if __name__ == "__main__":
    main()
