"""Times acclimate and the reference one after the other, cell by cell, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OURS = [str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/acclimate"), "bench"]
REFERENCE = [sys.executable, str(ROOT / "tests/reference/adapt.py"), "bench"]
CLASSIFIER = [sys.executable, str(ROOT / "tests/reference/classifier.py"), "bench"]
METHODS = ["frozen", "bn", "tent", "hybrid", "hybrid-icat", "cotta", "cotica"]
COLUMNS = ["Size", "Method", "acclimate", "PyTorch", "Compiled", "ONNX Runtime", "Lead over PyTorch"]
COLUMNS += ["Lead over the fastest", "Peak MiB", "PyTorch's"]


@dataclass
class Result:
    milliseconds: float
    peak_mib: float


def measure(command: list[str]) -> Result:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=output, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        log.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        return Result(json.loads(output.read().splitlines()[-1])["ms_per_frame"], usage.ru_maxrss / 1024)


def row(size: str, method: str, args: argparse.Namespace) -> list[str]:
    # Fourteen views make for long frames, whose times vary little.
    frames = args.frames or (5 if method in ("cotta", "cotica") else 20)
    options = f"--size {size} --method {method} --threads {args.threads} --frames {frames}".split()
    options += ["--model", args.model]
    classifies = args.model == "vit-b16"
    ours, eager = measure(OURS + options), measure((CLASSIFIER if classifies else REFERENCE) + options)
    compiled = measure([*REFERENCE, *options, "--compile"]) if args.compile and not classifies else None
    onnx = measure([*REFERENCE, *options, "--onnxruntime"]) if method == "frozen" and not classifies else None

    times = [f"{result.milliseconds:,.1f}" if result else "" for result in (ours, eager, compiled, onnx)]
    fastest = min(peer.milliseconds for peer in (eager, compiled, onnx) if peer)
    leads = [f"{peer / ours.milliseconds:.1f}×" for peer in (eager.milliseconds, fastest)]
    return [size, f"`{method}`", *times, *leads, f"{ours.peak_mib:,.0f}", f"{eager.peak_mib:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--model", default="b0", help="b0, b2, b5, deeplabv3, deeplabv3-os16, vit-b16 or a model's folder")
    parser.add_argument("--sizes", nargs="+", default=["320x240", "960x544"], metavar="WxH")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--frames", type=int, help="timed frames per cell")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile: minutes a cell; needs g++")
    if parser.parse_args().model == "vit-b16":
        parser.set_defaults(sizes=["224x224"], methods=["frozen", "tent", "hybrid", "hybrid-icat"])
    args = parser.parse_args()

    print(f"Median milliseconds per frame: {args.model}, {args.threads} threads, f32.\n")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for size in args.sizes:
        for method in args.methods:
            print(f"| {' | '.join(row(size, method, args))} |", flush=True)


if __name__ == "__main__":
    main()
