#!/usr/bin/env python3
"""Runs the same IIOP workloads against several notification services, in turn, and prints medians.

It also prints the first service's figures as ratios to each other's: the median over the rounds.
START is the cosnotify binary, or any command that takes PORT IORFILE WORKDIR and becomes the service.
It needs g++ and omniORB's headers (Debian's libomniorb4-dev and libcos4-dev), and for the logs omniidl
and omniorb-idl. On a small machine the driver competes for the cores, so the service's CPU time per
delivery says more than the rate does.
"""

import argparse
import json
import os
import shlex
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

Figures = dict[str, float]

WORKLOADS = {
    "single": "events=20000",
    "fanout": "events=4000 consumers=10",
    "batched": "events=100000 consumers=4 batch=100",
    "filtered": "events=5000 consumers=500 filtered=1",
    "latency": "events=5000 lockstep=1",
    "backlog": "events=200000 batch=100 backlog=1",
    "durable": "events=1000 suppliers=8 durable=1",
}
# The arguments with which floor.c does the same calls.
FLOORS = {"single": ["20000", "1"], "fanout": ["4000", "10"]}
# These run only when they are named.
SCALE_WORKLOADS = {
    "filters-10": "events=50000 consumers=10 filtered=1",
    "filters-10000": "events=50000 consumers=10000 filtered=1",
}
# So do these, which take a basic log factory: for TAO, START runs tao_tls_basic.
LOG_WORKLOADS = {
    "log-single": "records=20000",
    "log-batched": "records=200000 batch=100",
    "log-reliable": "records=2000 reliable=1",
    "log-10000": "records=10000 batch=100 searches=50",
    "log-1000000": "records=1000000 batch=100 searches=50",
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cosnotify-bench"
IDL = Path(__file__).resolve().parents[2] / "idl"
OMG_IDL = "/usr/share/idl/omniORB"
START_SECONDS = 20
RUN_SECONDS = 90
LIBRARIES = ["-lCOS4", "-lCOSDynamic4", "-lomniDynamic4", "-lomniORB4", "-lomnithread", "-pthread"]


class Incomplete(Exception):
    """The service did not start, refused the workload, or lost events."""


def build_driver(name: str, *modules: str) -> Path:
    """`modules` are those of our IDL files that it needs stubs for."""
    source = Path(__file__).with_name(f"{name}.cc")
    files = [IDL / f"{module}.idl" for module in modules]
    text = b"".join(file.read_bytes() for file in [source, source.with_name("measure.h"), *files])
    binary = CACHE / f"{name}-{zlib.crc32(text):x}"
    if not binary.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        steps = [
            ["omniidl", "-bcxx", "-Wba", f"-I{OMG_IDL}", f"-I{OMG_IDL}/COS", str(file)] for file in files
        ]
        sources = [str(source), *(f"{module}{part}.cc" for module in modules for part in ["SK", "DynSK"])]
        steps.append(
            ["g++", "-O2", "-w", "-I.", "-I/usr/include/COS", *sources, "-o", str(binary), *LIBRARIES]
        )
        if not all(
            shutil.which(step[0]) and subprocess.run(step, cwd=CACHE).returncode == 0 for step in steps
        ):
            sys.exit(
                "cannot build the driver: it needs g++, omniidl, omniorb-idl, libomniorb4-dev and libcos4-dev"
            )
    return binary


def build_floor() -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-O2", Path(__file__).with_name("floor.c"), "-o", CACHE / "floor"], check=True)
    return CACHE / "floor"


def measure_floor(floor: Path, arguments: list[str]) -> Figures:
    figures: Figures = json.loads(subprocess.check_output([floor, *arguments], timeout=RUN_SECONDS))
    return figures


def named_service(entry: str) -> tuple[str, list[str]]:
    name, _, start = entry.partition("=")
    words = [start] if os.path.exists(start) else shlex.split(start)
    program = shutil.which(words[0]) if words else None
    if not program:
        raise argparse.ArgumentTypeError(f"{entry!r} is not NAME=START with a program that exists")
    return name, [os.path.abspath(program), *words[1:]]


def start_command(start: list[str], ior: Path, data: Path, for_logs: bool) -> list[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if Path(start[0]).name != "cosnotify":
        return [*start, str(port), str(ior), str(data)]
    reference = f"--set=corba.log_factories.basic.ior_file={ior}" if for_logs else f"--ior-file={ior}"
    flags = ["--services=iiop", f"--iiop=127.0.0.1:{port}", reference, f"--data-dir={data}"]
    return [start[0], "serve", *flags, *start[1:]]


def await_reference(service: subprocess.Popen[bytes], ior: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not (ior.exists() and ior.stat().st_size):
        if service.poll() is not None or time.monotonic() > deadline:
            raise Incomplete("it did not start")
        time.sleep(0.05)
    # Some services write the file before they serve.
    time.sleep(0.3)


def drive(driver: Path, pid: int, ior: Path, settings: str) -> Figures:
    command = [str(driver), str(ior), f"pid={pid}", *settings.split()]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=RUN_SECONDS)
    except subprocess.TimeoutExpired:
        raise Incomplete(f"it took over {RUN_SECONDS} s") from None
    if run.returncode:
        raise Incomplete(" ".join(run.stderr.split())[-100:] or f"the driver ended with {run.returncode}")
    result: Figures = json.loads(run.stdout)
    peak_kilobytes = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return {**result, "peak_mb": int(peak_kilobytes) / 1024}


def measure(driver: Path, start: list[str], settings: str) -> Figures:
    """One run on a fresh service."""
    with tempfile.TemporaryDirectory() as folder:
        ior, data = Path(folder, "factory.ior"), Path(folder, "data")
        data.mkdir()
        quiet = subprocess.DEVNULL
        command = start_command(start, ior, data, settings in LOG_WORKLOADS.values())
        service = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
        try:
            await_reference(service, ior)
            return drive(driver, service.pid, ior, settings)
        finally:
            service.kill()
            service.wait()


def take_turns(contenders: dict[str, Callable[[], Figures]], runs: int) -> dict[str, list[Figures] | str]:
    """Each one's runs, or why it has none. In turns, drift hits them alike."""
    results: dict[str, list[Figures] | str] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, done in results.items():
            if isinstance(done, list):
                try:
                    done.append(contenders[name]())
                except Incomplete as failure:
                    results[name] = str(failure)
    return results


def with_ratios(results: dict[str, list[Figures] | str]) -> dict[str, list[Figures] | str]:
    (first, ours), *others = results.items()
    ratios: dict[str, list[Figures] | str] = {
        f"{first}/{name}": [
            {key: one[key] / other[key] for key in one if other.get(key)}
            for one, other in zip(ours, theirs, strict=True)
        ]
        for name, theirs in others
        if isinstance(ours, list) and isinstance(theirs, list)
    }
    return results | ratios


def report(workload: str, name: str, runs: list[Figures] | str, as_json: bool) -> str:
    row = {"workload": workload, "service": name}
    if isinstance(runs, str):
        return (
            json.dumps(row | {"failed": runs})
            if as_json
            else f"{workload:13} {name:21} did not complete: {runs}"
        )
    medians = {key: statistics.median(run[key] for run in runs if key in run) for key in runs[0]}
    figures = "  ".join(f"{key} {value:9.3f}" for key, value in medians.items())
    return json.dumps(row | medians) if as_json else f"{workload:13} {name:21} {figures}"


def main() -> None:
    workloads = WORKLOADS | SCALE_WORKLOADS | LOG_WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("services", nargs="+", metavar="NAME=START", type=named_service)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--only", action="append", choices=workloads)
    parser.add_argument("--json", action="store_true", help="print JSON lines, which plot.py reads")
    arguments = parser.parse_args()
    for workload in arguments.only or WORKLOADS:
        driver = build_driver("logs", "DsLogAdmin") if workload in LOG_WORKLOADS else build_driver("driver")
        contenders: dict[str, Callable[[], Figures]] = {
            name: partial(measure, driver, start, workloads[workload]) for name, start in arguments.services
        }
        if workload in FLOORS:
            contenders["floor"] = partial(measure_floor, build_floor(), FLOORS[workload])
        for name, runs in with_ratios(take_turns(contenders, arguments.runs)).items():
            print(report(workload, name, runs, arguments.json), flush=True)


if __name__ == "__main__":
    main()
