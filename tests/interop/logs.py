"""Making, writing and reading logs of the Telecom Log Service."""

import CosEventComm__POA
import DsEventLogAdmin
import DsLogAdmin as Ds
import DsNotifyLogAdmin

from clients import (
    PushConsumer,
    serve,
    to_any,
)
from sites import naming_at

TCL = "EXTENDED_TCL"
FACTORIES = {
    "Basic": Ds.BasicLogFactory,
    "Event": DsEventLogAdmin.EventLogFactory,
    "Notify": DsNotifyLogAdmin.NotifyLogFactory,
}
EXTRA_ARGUMENTS = {"Basic": [], "Event": [[]], "Notify": [[], [], []]}
ALL_DAY = Ds.Time24Interval(Ds.Time24(0, 0), Ds.Time24(23, 59))


def factory_of(service, family):
    return naming_at(service.port).resolve_str(f"{family}LogFactory")._narrow(FACTORIES[family])


def new_log(service, family="Basic", action=Ds.wrap, size=0):
    return factory_of(service, family).create(action, size, *EXTRA_ARGUMENTS[family])[0]


def write(log, *values):
    log.write_records([to_any(value) for value in values])


def pairs(**values):
    return [Ds.NVPair(name, to_any(value)) for name, value in values.items()]


def infos(records):
    return [record.info.value() for record in records]


def gather(records, iterator):
    while iterator and (more := iterator.get(len(records), 0)):
        records += more
    return records


def found(log, constraint="TRUE"):
    return infos(gather(*log.query(TCL, constraint)))


def size_of_one(service):
    log = new_log(service)
    write(log, 1)
    return log.get_current_size()


def listen(service, family):
    """A consumer of a factory's own events."""
    consumer = serve(PushConsumer, CosEventComm__POA.PushConsumer)
    factory_of(service, family).obtain_push_supplier().connect_push_consumer(consumer._this())
    return consumer
