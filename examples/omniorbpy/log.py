#!/usr/bin/env python3
"""Writes records to a log, and queries them. Usage: log.py FACTORY-URL"""

import sys

import DsLogAdmin
from omniORB import CORBA
from omniORB.any import to_any

orb = CORBA.ORB_init()
factory = orb.string_to_object(sys.argv[1])._narrow(DsLogAdmin.BasicLogFactory)
log, log_id = factory.create(DsLogAdmin.wrap, 1 << 30)
log.write_records([to_any("pump 7 started"), to_any("valve 2 stuck")])
records, _ = log.query("EXTENDED_TCL", "'valve' ~ $info")
for record in records:
    print(f"basic-log-{log_id}, record {record.id}: {record.info.value()}")
