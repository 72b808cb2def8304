#!/usr/bin/env python3
"""A typed supplier and a typed consumer. Usage: weather.py CHANNEL-URL"""

import queue
import sys
from pathlib import Path

import CosNotifyFilter
import CosTypedNotifyChannelAdmin
import CosTypedNotifyComm__POA
import omniORB
from omniORB import CORBA

omniORB.importIDL(str(Path(__file__).with_name("Weather.idl")))
Weather, Weather__POA = sys.modules["Weather"], sys.modules["Weather__POA"]
STATION = "IDL:Weather/Station:1.0"
readings: queue.Queue[str] = queue.Queue()


class Display(Weather__POA.Station):  # type: ignore[name-defined]
    def measured(self, place: str, degrees: float) -> None:
        readings.put(f"{place}: {degrees} degrees")


class Consumer(CosTypedNotifyComm__POA.TypedPushConsumer):
    def get_typed_consumer(self) -> CORBA.Object:
        return Display()._this()


orb = CORBA.ORB_init(["weather", "-ORBendPoint", "giop:tcp:127.0.0.1:"])
orb.resolve_initial_references("RootPOA").the_POAManager.activate()
channel = orb.string_to_object(sys.argv[1])._narrow(CosTypedNotifyChannelAdmin.TypedEventChannel)

hot = channel.default_filter_factory.create_filter("EXTENDED_TCL")
hot.add_constraints([CosNotifyFilter.ConstraintExp([], "$degrees > 100")])
outlet, _ = channel.default_consumer_admin.obtain_typed_notification_push_supplier(STATION)
outlet.add_filter(hot)
outlet.connect_typed_push_consumer(Consumer()._this())

inlet, _ = channel.default_supplier_admin.obtain_typed_notification_push_consumer(STATION)
inlet.connect_typed_push_supplier(None)
station = inlet.get_typed_consumer()._narrow(Weather.Station)
station.measured("cellar", 54.0)
station.measured("roof", 104.0)

print(readings.get(timeout=10))
inlet.disconnect_push_consumer()
outlet.disconnect_push_supplier()
hot.destroy()
