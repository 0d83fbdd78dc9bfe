#!/usr/bin/env python3
"""Measures the release binary's replays. docs/recording.md and docs/scenarios.md have the figures."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from service_check import EAGER, PROGRAM, usage


def run(*arguments: str) -> str:
    return subprocess.run([PROGRAM, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def hour(folder: Path, args: argparse.Namespace) -> bool:
    """Records an hour's frames of the simulator at 25 times their rate, and replays them."""
    recording, settings = str(folder / "hour.mcap"), [f"--set={setting}" for setting in [*EAGER, "adapt.every=16"]]
    source = f"sim:size={args.size},frames={20 * 3600}"
    print(
        run("run", source, "--size", args.size, "--threads=1", "--pace=realtime", "--rate=500", "--record", recording, *settings)
    )
    samples = []
    with subprocess.Popen([PROGRAM, "replay", recording], text=True) as process:
        while process.poll() is None:
            time.sleep(0.5)
            try:
                samples.append(usage(process)[0])
            except KeyError:  # It has just ended.
                break
    tenth = len(samples) // 10
    tenths = [statistics.median(samples[tenth * index : tenth * (index + 1)]) for index in range(10)]
    print(f"{os.path.getsize(recording) / 1e6:.0f} MB. MiB, by tenths:", *(f"{memory:.1f}" for memory in tenths))
    return process.returncode == 0 and max(tenths[5:]) < 1.02 * max(tenths[:5])


def overhead(folder: Path, args: argparse.Namespace) -> bool:
    """Times `replay` on labelled legs against `bench`, in turn. Both make a full update from every frame."""
    worst, report = 0.0, folder / "report.json"
    for method, rounds in [("frozen", 6), ("acclimate", 1)]:
        options = ["--model", args.model, "--method", method, *(f"--set={setting}" for setting in [*EAGER, "adapt.gate=full"])]
        pairs = []
        for _ in range(5):
            run("replay", *args.legs, *options, f"--rounds={rounds}", f"--report={report}")
            found = json.loads(report.read_text())
            timing = json.loads(run("bench", *options, f"--frames={found['frames']}").splitlines()[-1])
            pairs.append((timing["mean_ms"], 1000 * found["seconds"] / found["frames"]))
        bench, replay = map(statistics.median, zip(*pairs, strict=True))
        print(f"{method}: bench {bench:.2f} ms, replay {replay:.2f} ms, {replay / bench - 1:+.1%}", flush=True)
        worst = max(worst, replay / bench)
    return worst < 1.1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["hour", "overhead"])
    parser.add_argument("legs", nargs="*", help="for overhead: labelled folders, with frames of the model's size")
    parser.add_argument("--model", default="sim:", help="for overhead")
    parser.add_argument("--size", default="64x64", help="for hour")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if {"hour": hour, "overhead": overhead}[args.check](Path(folder), args) else 1


if __name__ == "__main__":
    sys.exit(main())
