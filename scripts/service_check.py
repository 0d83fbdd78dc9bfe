#!/usr/bin/env python3
"""Measures the release binary as a service. docs/service.md has the figures, and says what each check does."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "examples/readers"))
from acclimate_masks import Reader  # noqa: E402

PROGRAM = os.environ.get("ACCLIMATE", str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/acclimate"))
NAME, PASSWORD = f"check{os.getpid()}", "s3cr@t/word"
# Every frame is learnt from, and no limit of the guard's ends that.
EAGER = ["adapt.shift=0", "guard.distance=9", "guard.collapse=1"]
EAGER += [f"guard.{floor}=0" for floor in ("agreement", "diversity", "statistics", "canary")]
Process = subprocess.Popen[str]


@contextlib.contextmanager
def service(folder: Path, options: list[str], settings: list[str]) -> Iterator[Process]:
    """Stops it at the end, which leaves `report.json` and `log` in the folder."""
    settings = [f"service.socket={folder}/socket", "service.metrics=0", *settings]
    command = [PROGRAM, "run", "--report", "report.json", *options, *(f"--set={setting}" for setting in settings)]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
    if process.returncode:
        sys.exit((folder / "log").read_text())


@contextlib.contextmanager
def camera(port: int, size: str, rate: int) -> Iterator[int]:
    """An RTSP server, which is killed at the end. Gives its port once it listens."""
    command = [str(ROOT / "tests/rtsp_server.py"), f"--port={port}", f"--size={size}", f"--rate={rate}", f"--password={PASSWORD}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline() if server.stdout else "")
        finally:
            server.kill()


def address(port: int) -> str:
    return f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/camera"


def usage(process: Process) -> tuple[float, int, int]:
    """The MiB, threads and descriptors of the service and its learners."""
    pids = [str(process.pid)]
    for children in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            pids += children.read_text().split()
    fields = [dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()) for pid in pids]
    memory = sum(int(field[kind].split()[0]) for field in fields for kind in ("RssAnon", "RssShmem")) / 1024
    return memory, sum(int(field["Threads"]) for field in fields), sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


def metrics(folder: Path) -> str:
    url = (folder / "log").read_text().split("Metrics are at ")[1].split(",")[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
        return str(response.read().decode())


def report(folder: Path) -> Any:
    return json.loads((folder / "report.json").read_text())


def pace(folder: Path, args: argparse.Namespace) -> bool:
    options = ["--model", args.model, "--size", args.size]
    bench = subprocess.run([PROGRAM, "bench", *options, "--method=frozen", "--frames=200"], capture_output=True, check=True)
    frozen_rate = 1000 / json.loads(bench.stdout.splitlines()[-1])["ms_per_frame"]
    print(f"Frozen serving makes {frozen_rate:.0f} frames/s.\n")
    print("| Camera | Method | Masks | Dropped | Updates/s | Serving p50, ms | p99 | Delay p50, ms | p99 |\n" + "|---" * 9 + "|")
    width, height = args.size.split("x")
    for rate in (round(share * frozen_rate) for share in args.shares):
        caps = f"video/x-raw,format=I420,width={width},height={height},framerate={rate}/1"
        source = f"gst:videotestsrc is-live=true horizontal-speed=3 num-buffers={rate * args.seconds} ! {caps}"
        for method, *settings in map(str.split, args.methods):
            with service(folder, [source, *options, "--method", method], EAGER + settings) as process:
                process.wait()
            found = report(folder)
            learnt = (found["updates"]["full"] + found["updates"]["adapter"]) / found["seconds"]
            times = [f"{times[at]:.1f}" for times in (found["latency_ms"], found["camera"]["delay_ms"]) for at in ("p50", "p99")]
            row = [
                f"{rate} Hz",
                " ".join([method, *settings]),
                found["frames"],
                found["camera"]["dropped"],
                f"{learnt:.1f}",
                *times,
            ]
            print("|", " | ".join(map(str, row)), "|", flush=True)
    return True


def rtsp(folder: Path, args: argparse.Namespace) -> bool:
    with camera(0, "404x240", 30) as port:
        pass
    settings = [*EAGER, f"camera.{NAME}.source={address(port)}", f"camera.{NAME}.shm=true"]
    waits, usages, shown = [], [], ""
    with (
        service(folder, ["--model", args.model, "--size", args.size, "--state=state"], settings) as process,
        Reader(NAME) as reader,
    ):
        for _ in range(1 + args.restarts):
            with camera(port, "404x240", 30):
                back = time.time_ns()
                while (mask := reader.next(60)) and mask.captured_ns < back:
                    pass
                waits.append((time.time_ns() - back) / 1e9)
                time.sleep(0.5)
                usages.append(usage(process))
                shown += metrics(folder)
            time.sleep(0.1 * (len(waits) % 10))
    shown += (folder / "log").read_text() + json.dumps(report(folder))
    tenth = max(1, args.restarts // 10)
    print(f"Masks were back after {statistics.median(waits[1:]):.2f} s, and at worst {max(waits[1:]):.2f} s.")
    for index, title in enumerate(["MiB", "Threads", "Descriptors"]):
        parts = (usages[start : start + tenth] for start in range(1, len(usages), tenth))
        print(f"{title}, by tenths:", *(f"{statistics.median(sample[index] for sample in part):.0f}" for part in parts))
    print(f"The password was shown {shown.count(PASSWORD[:4])} times.")
    return max(waits[1:]) < 2 and PASSWORD[:4] not in shown


def soak(folder: Path, args: argparse.Namespace) -> bool:
    with camera(0, "404x240", 15) as port:
        routes = [f"source={address(port)}", "shm=true", "masks=masks", "overlay=drive.mkv", "recording_mb=20"]
        settings = [*EAGER, "adapt.every=8", "state.interval=60", "state.budget=100000", "camera.street.source=sim:size=160x120"]
        settings += [f"camera.{NAME}.{route}" for route in routes]
        with service(folder, ["--model", args.model, "--size", args.size, "--state=state"], settings) as process:
            time.sleep(10)
            samples, start = [], time.monotonic()
            while time.monotonic() - start < 60 * args.minutes:
                metrics(folder)
                samples.append(usage(process))
                time.sleep(2)
                if len(samples) % 150 == 0:
                    memory, threads, descriptors = map(statistics.median, zip(*samples[-150:], strict=True))
                    print(f"{(time.monotonic() - start) / 60:.0f} min: {memory:.1f} MiB, {threads}, {descriptors}", flush=True)
    # The first sixth is the warm-up.
    sixth = len(samples) // 6
    first, last = (statistics.median(sample[0] for sample in part) for part in (samples[sixth : 2 * sixth], samples[-sixth:]))
    print(f"From {first:.1f} to {last:.1f} MiB: {last / first - 1:+.1%}.")
    for found in report(folder)["cameras"]:
        guard = {key: found["guard"][key] for key in ("promotions", "rollbacks", "restarts", "latched")}
        print(found["camera"], f"{found['frames']} masks", found["updates"], guard)
    return last < 1.02 * first


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["pace", "rtsp", "soak"])
    parser.add_argument("--model", default="sim:", type=lambda name: os.path.abspath(name) if os.path.exists(name) else name)
    parser.add_argument("--size", default="320x240")
    parser.add_argument("--methods", nargs="+", default=["frozen", "acclimate"], help="for pace; each may have settings after it")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.5, 2], help="for pace: of the frozen rate")
    parser.add_argument("--seconds", type=int, default=20, help="for each row of pace")
    parser.add_argument("--restarts", type=int, default=100, help="for rtsp")
    parser.add_argument("--minutes", type=float, default=60, help="for soak")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if {"pace": pace, "rtsp": rtsp, "soak": soak}[args.check](Path(folder), args) else 1


if __name__ == "__main__":
    sys.exit(main())
