#!/usr/bin/env python3
"""Runs the same IIOP workloads against several notification services, in turn, and prints medians.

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
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cosnotify-bench"
    binary = cache / f"{name}-{zlib.crc32(text):x}"
    if not binary.exists():
        cache.mkdir(parents=True, exist_ok=True)
        steps = [
            ["omniidl", "-bcxx", "-Wba", f"-I{OMG_IDL}", f"-I{OMG_IDL}/COS", str(file)] for file in files
        ]
        sources = [str(source), *(f"{module}{part}.cc" for module in modules for part in ["SK", "DynSK"])]
        steps.append(
            ["g++", "-O2", "-w", "-I.", "-I/usr/include/COS", *sources, "-o", str(binary), *LIBRARIES]
        )
        if not all(
            shutil.which(step[0]) and subprocess.run(step, cwd=cache).returncode == 0 for step in steps
        ):
            sys.exit(
                "cannot build the driver: it needs g++, omniidl, omniorb-idl, libomniorb4-dev and libcos4-dev"
            )
    return binary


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


def compare(
    driver: Path, services: dict[str, list[str]], settings: str, runs: int
) -> dict[str, Figures | str]:
    """Each service's medians, or why it has none. Services take turns, so that drift hits them alike."""
    results: dict[str, list[Figures]] = {name: [] for name in services}
    failures: dict[str, str] = {}
    for _ in range(runs):
        for name, start in services.items():
            if name not in failures:
                try:
                    results[name].append(measure(driver, start, settings))
                except Incomplete as failure:
                    failures[name] = str(failure)
    return {
        name: failures.get(name) or {key: statistics.median(run[key] for run in done) for key in done[0]}
        for name, done in results.items()
    }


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
        outcomes = compare(driver, dict(arguments.services), workloads[workload], arguments.runs)
        for name, outcome in outcomes.items():
            if arguments.json:
                fields = {"failed": outcome} if isinstance(outcome, str) else outcome
                print(json.dumps({"workload": workload, "service": name, **fields}), flush=True)
            elif isinstance(outcome, str):
                print(f"{workload:13} {name:11} did not complete: {outcome}", flush=True)
            else:
                figures = "  ".join(f"{key} {value:9.2f}" for key, value in outcome.items())
                print(f"{workload:13} {name:11} {figures}", flush=True)


if __name__ == "__main__":
    main()
