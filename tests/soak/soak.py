"""The soak: a warm-up and a steady phase of the same churn, each followed by a rest.

At rest only the regular clients are left and have had every event, so the service should be just as it was
at the rest before. Most gauges can therefore be held to no growth at all.
"""

import argparse
import concurrent.futures
import contextlib
import random
import re
import shutil
import tempfile
import threading
import time
from pathlib import Path

import visitors
import webhooks
from regulars import Regulars
from subject import PATIENCE, Subject, wait_for

# By how much a gauge may be higher at the second rest. Any other may not be higher at all.
ALLOWANCE = {
    # The index's cache takes minutes to fill its 8 MiB. The rest is fragments, and operators' actions.
    "heap KiB": 10 << 10,
    # The same, and pages of the program that are read for the first time.
    "resident KiB": 14 << 10,
    # The journal's segments come and go: 32 MiB of dead space are tolerated, beside the 16 being written.
    "disk KiB": 48 << 10,
    "descriptors": 3,
    # The page that is being filled stays, with up to 256 events of about 4 KiB.
    "stored KiB": 1200,
    "queued KiB": 8,
}
# The seven durable consumers, five suppliers, the session of the one that uses MQTT, which counts as a
# consumer too, and the publisher that fills the stream that is never read.
REGULAR_PROXIES = 14
REGULAR_FILTERS = 2
# The longest that soak.toml lets a filter last after its last use.
FILTER_LIFE_SECONDS = 6.5
# The log must show each of these for the steady phase.
SIGNS_OF_CHURN = [
    "reason=client_request",
    "reason=peer_disconnected",
    "reason=operator",
    "reason=inactivity",
    "reason=delivery_failed",
    "reason=reconnects_exhausted",
    "reason=connection_closed",
    "reason=never_connected",
    "reason=admin_destroyed",
    "reason=channel_destroyed",
    "last_error=TIMEOUT",
    "peer recovered",
    "MQTT connection closed",
    "HTTP 500",
]
LEAST_TEARDOWNS_A_SECOND = 3


class Soak:
    def __init__(self, subject, regulars, seed):
        self._subject, self._regulars, self._began = subject, regulars, time.monotonic()
        self._lanes = [
            *visitors.lanes(subject),
            *regulars.mishaps(),
            *regulars.past.lanes(),
            regulars.logbook.lane(),
            webhooks.lane(subject),
        ]
        self._randoms = [random.Random(f"{seed}/{lane}") for lane in range(len(self._lanes))]
        self._names = [*subject.gauges(), *subject.stored(), "filters"]
        print(f"{'':>14}", *(f"{name:>{max(len(name), 5)}}" for name in self._names))

    def _show(self, label, gauges):
        figures = (f"{gauges.get(name, ''):>{max(len(name), 5)}}" for name in self._names)
        print(f"{time.monotonic() - self._began:5.0f} s {label:6}", *figures, flush=True)

    def churn(self, seconds):
        """Goes on for that long, and until each kind of visit has been made. Returns how many were."""
        deadline, failed = time.monotonic() + seconds, threading.Event()

        def drive(lane, generator):
            made = 0
            while True:
                for name in generator.sample(list(lane), len(lane)):
                    if failed.is_set() or (made >= len(lane) and time.monotonic() > deadline):
                        return made
                    lane[name](generator)
                    made += 1

        def supply():
            while not all(lane.done() for lane in lanes):
                self._regulars.supply()

        with concurrent.futures.ThreadPoolExecutor(len(self._lanes) + 1) as pool:
            lanes = [pool.submit(drive, *job) for job in zip(self._lanes, self._randoms, strict=True)]
            jobs = [*lanes, pool.submit(supply)]
            try:
                while True:
                    done, left = concurrent.futures.wait(jobs, max(5, seconds / 30), "FIRST_EXCEPTION")
                    for job in done:
                        job.result()
                    if not left:
                        return sum(lane.result() for lane in lanes)
                    self._show("busy", self._subject.gauges())
            finally:
                failed.set()

    def _lowest(self, is_enough):
        """Each gauge at its lowest. The store comes last, since reading it keeps a thread alive."""
        began, lowest = time.monotonic(), self._subject.gauges()
        while not is_enough(lowest, time.monotonic() - began):
            time.sleep(0.5)
            lowest = {name: min(value, lowest[name]) for name, value in self._subject.gauges().items()}
        wait_for(self._has_only_regular_filters, "the visitors' filters to go")
        lowest |= self._subject.stored() | {"filters": self._regulars.count_filters()}
        self._show("rest", lowest)
        return lowest

    def _has_only_regular_filters(self):
        is_so = self._regulars.count_filters() <= REGULAR_FILTERS
        time.sleep(0 if is_so else FILTER_LIFE_SECONDS)
        return is_so

    def rest(self, seconds, before=None):
        """Lasts longer, up to a limit, while any gauge is above where it was `before`."""
        self._regulars.await_delivery()
        wait_for(lambda: self._subject.gauges()["proxies"] <= REGULAR_PROXIES, "the visitors' proxies to go")
        return self._lowest(
            lambda now, spent: spent > seconds + (PATIENCE if before and growth(before, now) else 0)
        )


def growth(before, after):
    grown = (name for name in after if after[name] > before[name] + ALLOWANCE.get(name, 0))
    return [f"{name} grew from {before[name]} to {after[name]}" for name in grown]


def run(subject, regulars, seconds, seed):
    """Returns the faults that were found."""
    soak = Soak(subject, regulars, seed)
    regulars.fill_teardown_history()
    soak.churn(seconds / 15)
    # The longer a rest, the more of its free memory the allocator gives back.
    rest = max(seconds / 45, 8)
    before = soak.rest(rest)
    earlier, log_start = subject.teardowns(), len(subject.log())
    visits = soak.churn(seconds)
    faults = growth(before, soak.rest(rest, before))

    teardowns = subject.teardowns() - earlier
    repeats = sum(consumer.ledger.repeats for consumer in regulars.consumers.values())
    print(f"{visits} visits and {teardowns.total()} teardowns in the steady phase: {dict(teardowns)}")
    print(
        f"Each durable consumer got all {sum(regulars.sent.values())} events, with {repeats} repeats in all"
    )
    if teardowns.total() < LEAST_TEARDOWNS_A_SECOND * seconds:
        faults.append("too few clients came and went")

    subject.stop()
    log = subject.log()
    faults += [f"the log has no `{sign}`" for sign in SIGNS_OF_CHURN if sign not in log[log_start:]]
    return faults + re.findall(r"^\S+ ERROR .*|^.*panicked.*", log, re.MULTILINE)[:10]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=30, help="the length of the steady phase")
    parser.add_argument("--seed", type=int, default=1, help="decides the order and the lengths of the visits")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="cosnotify-soak-"))
    print(f"The log and the data are in {folder}, and stay there after a failure")
    with contextlib.ExitStack() as cleanup:
        subject = Subject(folder)
        cleanup.callback(subject.kill)
        subject.start()
        faults = run(subject, Regulars(subject, cleanup), arguments.seconds, arguments.seed)
    if faults:
        raise SystemExit("\n".join(["The soak failed:", *faults]))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
