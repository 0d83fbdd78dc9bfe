"""Compares our corruptions with the `imagecorruptions` package's, on the frames of a labelled leg.

    pip install 'numpy<2' 'setuptools<81' scikit-image 'opencv-python-headless<4.11' imagecorruptions
    cargo build --release --workspace --bin acclimate --example corrupt
    python tests/reference/corruptions.py LEG --model MODEL --out FOLDER

FOLDER gets both sets of pictures, and sheet.png to look at. The package's are kept for the next run, as it is slow.
With no arguments, this prints the package's figures for the scene of pipelines/tests/weather.rs.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import imagecorruptions
import numpy as np
import skimage.filters
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
NAMES = {name + "_c" * (name in ("fog", "snow")): name for name in imagecorruptions.get_corruption_names()}
SEVERITIES = range(1, 6)


def gaussian(image: NDArray[np.float64], sigma: float, multichannel: bool = False, **options: object) -> object:
    """scikit-image has renamed an argument since the package was written."""
    return skimage.filters.gaussian(image, sigma, channel_axis=-1 if multichannel else None, **options)


imagecorruptions.corruptions.gaussian = gaussian


def read(path: Path) -> Pixels:
    return np.array(Image.open(path).convert("RGB"))


def change(clean: list[Pixels], corrupted: list[Pixels]) -> float:
    """The mean absolute difference, in levels."""
    return float(np.mean([np.abs(before.astype(float) - after).mean() for before, after in zip(clean, corrupted)]))


def detail(frames: list[Pixels]) -> float:
    """The mean absolute difference between neighbours, across and down."""
    return float(np.mean([np.abs(np.diff(frame.astype(float), axis=axis)).mean() for frame in frames for axis in (0, 1)]))


def print_pinned() -> None:
    y, x, channel = np.indices((72, 96, 3))
    scene = (40 + 50 * ((x * 12 // 72 + y * 12 // 72 + channel) % 4)).astype(np.uint8)
    for ours, theirs in NAMES.items():
        draws = range(200 if theirs in ("fog", "frost", "motion_blur", "snow") else 8)
        samples = [[imagecorruptions.corrupt(scene, severity, theirs) for _ in draws] for severity in SEVERITIES]
        print(f'("{ours}", {[round(change([scene] * len(draws), sample), 1) for sample in samples]}),')


def mious(program: Path, model: Path, legs: list[Path], report: Path) -> list[float]:
    options = ["--model", str(model), "--method", "frozen", "--threads", "1", "--report", str(report)]
    subprocess.run([program, "replay", *legs, *options], check=True, capture_output=True)
    return [leg["miou"] for leg in json.loads(report.read_text())["legs"]]


def compare(leg: Path, model: Path, out: Path, count: int, build: Path) -> None:
    images = sorted((leg / "images").glob("*.png"))
    images = images[:: max(1, len(images) // count)][:count]
    shutil.rmtree(out / "clean", ignore_errors=True)
    (out / "clean").mkdir(parents=True)
    clean = [read(Path(shutil.copy(image, out / "clean"))) for image in images]
    subprocess.run([build / "examples/corrupt", out / "clean", out / "ours"], check=True, stdout=sys.stderr)
    print("| Corruption | Change, ours over theirs | Detail, ours over theirs | mIoU, ours | mIoU, theirs |\n" + "|---" * 5 + "|")
    sheet = []
    for name in NAMES:
        ours, theirs = ([out / side / name / str(severity) for severity in SEVERITIES] for side in ("ours", "theirs"))
        for severity, folder in zip(SEVERITIES, theirs):
            (folder / "images").mkdir(parents=True, exist_ok=True)
            for image, frame in zip(images, clean):
                if not (path := folder / "images" / image.name).exists():
                    Image.fromarray(imagecorruptions.corrupt(frame, severity, NAMES[name])).save(path, compress_level=1)
        for labels in (folder / "labels" for folder in ours + theirs):
            labels.unlink(missing_ok=True)
            labels.symlink_to((leg / "labels").resolve())
        frames = [[read(folder / "images" / image.name) for image in images] for folder in ours + theirs]
        scores = mious(build / "acclimate", model, ours + theirs, out / "report.json")
        pairs = list(zip(frames[:5], frames[5:]))
        columns = [
            " ".join(f"{change(clean, our) / change(clean, their):.2f}" for our, their in pairs),
            " ".join(f"{detail(our) / detail(their):.2f}" for our, their in pairs),
            *(" ".join(f"{score:.1f}" for score in side) for side in (scores[:5], scores[5:])),
        ]
        print(f"| {name} | {' | '.join(columns)} |", flush=True)
        sheet.append(np.hstack([side[0] for pair in pairs[::2] for side in pair]))
    Image.fromarray(np.vstack(sheet)).save(out / "sheet.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("leg", type=Path, help="holds images/ and labels/, as PNG files of one size")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--build", type=Path, default=Path("target/release"))
    np.random.seed(0)
    if len(sys.argv) == 1:
        return print_pinned()
    args = parser.parse_args()
    compare(args.leg, args.model, args.out, args.frames, args.build)


if __name__ == "__main__":
    main()
