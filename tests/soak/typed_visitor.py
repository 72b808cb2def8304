"""A typed supplier and two typed consumers: typed_visitor.py PORT.

It prints a line once both have had a call, and has them disconnect when its input ends.
"""

import contextlib
import os
import select
import sys

import CosEventComm
import CosTypedNotifyChannelAdmin as Typed
from omniORB import CORBA

from sites import located
from test_typed import calling_oven, pulling_oven, pushed_oven

channel = located(sys.argv[1], "kitchen", Typed.TypedEventChannel)
pushed, pulled, supplier = pushed_oven(channel), pulling_oven(channel), calling_oven(channel)


def exchange():
    call = 200, str(os.getpid())
    supplier.heated(*call)
    assert (pushed.next(), pulled.pull_heated()) == ([("heated", *call)], call)


exchange()
print("connected", flush=True)
# One that was frozen finds that it has been dropped. The supplier is always left for the service to drop.
with contextlib.suppress(CORBA.OBJECT_NOT_EXIST, CosEventComm.Disconnected):
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        supplier.heated(0, "noise")
        pulled.try_heated()
    pushed.proxy.disconnect_push_supplier()
    pulled.proxy.disconnect_pull_supplier()
