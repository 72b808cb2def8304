"""A persistent CORBA consumer that prints events as `cosnotify subscribe` does.

durable_consumer.py push PORT    serves at corbaloc::1.2@127.0.0.1:PORT/consumer
durable_consumer.py pull IOR     pulls from that proxy
"""

import json
import sys

import CosNotifyChannelAdmin
import CosNotifyComm__POA
from omniORB import CORBA


def show(event):
    fields = {field.name: field.value.value() for field in event.filterable_data}
    sys.stdout.write(json.dumps({"data": {"source": fields["source"], "number": fields["number"]}}) + "\n")
    sys.stdout.flush()


class Consumer(CosNotifyComm__POA.StructuredPushConsumer):
    def push_structured_event(self, event):
        show(event)

    def offer_change(self, added, removed):
        pass


def serve(port):
    orb = CORBA.ORB_init(["consumer", "-ORBendPoint", f"giop:tcp:127.0.0.1:{port}", "-ORBtraceLevel", "0"])
    poa = orb.resolve_initial_references("omniINSPOA")
    poa.activate_object_with_id(b"consumer", Consumer())
    poa.the_POAManager.activate()
    orb.run()


def pull(reference):
    proxy = CORBA.ORB_init([]).string_to_object(reference)
    proxy = proxy._narrow(CosNotifyChannelAdmin.StructuredProxyPullSupplier)
    while True:
        show(proxy.pull_structured_event())


{"push": serve, "pull": pull}[sys.argv[1]](sys.argv[2])
