"""hidden_consumer.py CHANNEL PORT: a consumer as if behind NAT, whose reference names a port that is closed.

It offers its connection for callbacks, pushes three events, and prints those that come back.
"""

import queue
import sys

import CosEventComm__POA
from CosNotifyChannelAdmin import EventChannel
from omniORB import CORBA, BiDirPolicy


class Consumer(CosEventComm__POA.PushConsumer):
    def push(self, event):
        received.put(event.value())


received = queue.Queue()
options = {
    "endPoint": "giop:tcp:127.0.0.1:",
    "endPointPublish": f"giop:tcp:127.0.0.1:{sys.argv[2]}",
    "offerBiDirectionalGIOP": "1",
    "clientTransportRule": "* tcp,bidir",
    "serverTransportRule": "* tcp,bidir",
}
orb = CORBA.ORB_init(
    ["hidden", *(word for name, value in options.items() for word in (f"-ORB{name}", value))]
)
root = orb.resolve_initial_references("RootPOA")
policy = orb.create_policy(BiDirPolicy.BIDIRECTIONAL_POLICY_TYPE, BiDirPolicy.BOTH)
poa = root.create_POA("callbacks", root.the_POAManager, [policy])
root.the_POAManager.activate()

channel = orb.string_to_object(sys.argv[1])._narrow(EventChannel)
consumer = poa.id_to_reference(poa.activate_object(Consumer()))
channel.for_consumers().obtain_push_supplier().connect_push_consumer(consumer)
supplier = channel.for_suppliers().obtain_push_consumer()
supplier.connect_push_supplier(None)
for _ in range(3):
    supplier.push(CORBA.Any(CORBA.TC_string, "Zürich"))
print([received.get(timeout=10) for _ in range(3)])
