"""The supplier that is to be replaced. It sends one alarm. Usage: corba_supplier.py CHANNEL_URL"""

import sys

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import Telecom  # type: ignore[import-not-found]
from omniORB import CORBA


def alarm() -> CN.StructuredEvent:
    header = CN.EventHeader(CN.FixedEventHeader(CN.EventType("Telecom", "Alarm"), ""), [])
    fields = [
        CN.Property("perceivedSeverity", CORBA.Any(Telecom._tc_Severity, Telecom.PS_MAJOR)),
        CN.Property("layerRate", CORBA.Any(CORBA.TC_short, 47)),
    ]
    body = Telecom.Alarm(
        [Telecom.NameAndValue("element", "north-7"), Telecom.NameAndValue("port", "3")],
        Telecom.Cause(Telecom.STANDARD, 8),
        140180157781234567,
        [CN.Property("retries", CORBA.Any(CORBA.TC_ushort, 2))],
    )
    return CN.StructuredEvent(header, fields, CORBA.Any(Telecom._tc_Alarm, body))


def main() -> None:
    channel = CORBA.ORB_init(sys.argv).string_to_object(sys.argv[1])._narrow(Admin.EventChannel)
    proxy, _ = channel.default_supplier_admin.obtain_notification_push_consumer(Admin.STRUCTURED_EVENT)
    proxy = proxy._narrow(Admin.StructuredProxyPushConsumer)
    proxy.connect_structured_push_supplier(None)
    proxy.push_structured_event(alarm())
    proxy.disconnect_structured_push_consumer()


if __name__ == "__main__":
    main()
