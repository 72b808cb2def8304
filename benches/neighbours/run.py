#!/usr/bin/env python3
"""Runs each bad neighbour beside a healthy channel, and prints what the healthy one notices.

The bystander publishes an event over HTTP and pulls it, volatile and guaranteed in turn. Its waits are given
as ratios to its waits on the same service just before the neighbour came. It reads /proc, so it needs Linux.
"""

import argparse
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from neighbours import NEIGHBOURS, Step
from site_under_test import Api, Site

PAUSE_SECONDS = 0.002
KINDS = {"Volatile": "false", "Guaranteed": "true"}


@dataclass
class Waits:
    """The seconds from publishing each event to having it, by kind."""

    seconds: dict[str, list[float]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    lost: int = 0


def stand_by(port: int, session: str, started: Path, stop: Path) -> Waits:
    """Runs in a process of its own, so that the neighbour's Python does not delay it."""
    api, waits, ack = Api(port), Waits(), ""
    started.touch()
    while not stop.exists():
        for kind, guaranteed in KINDS.items():
            began = time.perf_counter()
            api.attempt("POST", f"channels/bystander/events?guaranteed={guaranteed}", '{"n": 1}')
            events = api.request("GET", f"sessions/{session}/events?wait=2s{ack}")["events"]
            waits.seconds[kind].append(time.perf_counter() - began)
            waits.lost += not events
            ack = f"&ack={events[-1]['id']}" if events else ""
            time.sleep(PAUSE_SECONDS)
    api.request("GET", f"sessions/{session}/events?wait=0s{ack}")
    return waits


def measure(site: Site, session: str, step: Step, seconds: float) -> Waits:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        started, stop = Path(folder, "started"), Path(folder, "stop")
        bystander = process.submit(stand_by, site.ports["http"], session, started, stop)
        try:
            while not started.exists() and not bystander.done():
                time.sleep(0.01)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                step()
        finally:
            stop.touch()
        return bystander.result()


def percentile(seconds: list[float], share: float) -> float:
    return sorted(seconds)[int(share * len(seconds))]


def row(program: str, name: str, seconds: float) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(program, Path(folder), subprocess.PIPE if name == "unread-log" else subprocess.DEVNULL)
        try:
            site.wait_until_ready()
            session = site.api().open_session("bystander", client_id="reader")
            alone = measure(site, session, lambda: time.sleep(0.1), seconds / 2)
            beside = measure(site, session, NEIGHBOURS[name](site), seconds)
            peak = site.peak_megabytes()
        finally:
            site.close()
    cells = [f"`{name}`"]
    for kind in KINDS:
        before, after = alone.seconds[kind], beside.seconds[kind]
        median, p99 = (percentile(after, share) / percentile(before, share) for share in (0.5, 0.99))
        cells += [f"{median:.1f}, {p99:.1f}", f"{max(after) * 1000:.0f} ms ({max(before) * 1000:.0f})"]
    return [*cells, str(beside.lost), f"{peak:.0f} MB"]


def main() -> None:
    listed = "\n".join(f"  {name:18}{neighbour.__doc__}" for name, neighbour in NEIGHBOURS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"neighbours:\n{listed}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cosnotify", help="the binary to measure")
    parser.add_argument("--only", action="append", choices=NEIGHBOURS, metavar="NEIGHBOUR")
    parser.add_argument("--seconds", type=float, default=5, help="the least time for each neighbour")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    titles = [title for kind in KINDS for title in (f"{kind}: median, p99", "Worst (alone)")]
    titles = ["Neighbour", *titles, "Lost", "Peak memory"]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for name in arguments.only or NEIGHBOURS:
        print(f"| {' | '.join(row(arguments.cosnotify, name, arguments.seconds))} |", flush=True)


if __name__ == "__main__":
    main()
