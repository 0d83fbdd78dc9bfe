"""Holds `acclimate replay`'s scores on Cityscapes against those that `cityscapesscripts` gives the same masks.

    pip install cityscapesscripts
    python tests/reference/cityscapes.py --root CITYSCAPES --model MODEL
    python tests/reference/cityscapes.py --stand-in CAMVID_LEG --model MODEL

A stand-in is a leg in CamVid's 11 classes, saved in Cityscapes' layout and ids. MODEL names Cityscapes' classes, in any
order. With no arguments, this prints the toolkit's figures for the seeded case of runtime/service/src/dataset.rs.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as toolkit
from cityscapesscripts.helpers.labels import id2label, name2label, trainId2label
from numpy.typing import NDArray
from PIL import Image

CLASSES = [trainId2label[number] for number in range(19)]
CAMVID = ["sky", "building", "pole", "road", "sidewalk", "vegetation", "traffic sign", "fence", "car", "person", "rider"]


def save(path: Path, pixels: NDArray[np.int64]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def score(masks: list[Path], labels: list[Path], scratch: Path) -> tuple[float, dict[str, float | None]]:
    """In percent, to two decimals."""
    toolkit.args.evalInstLevelScore, toolkit.args.quiet, toolkit.args.exportFile = False, True, str(scratch / "toolkit.json")
    result = toolkit.evaluateImgLists(list(map(str, masks)), list(map(str, labels)), toolkit.args)
    ious = {label.name: result["classScores"][label.name] for label in CLASSES}
    rounded = {name: None if math.isnan(iou) else round(100 * float(iou), 2) for name, iou in ious.items()}
    return round(100 * float(result["averageScoreClasses"]), 2), rounded


def print_pinned(scratch: Path) -> None:
    state = 1

    def draw(choices: int) -> int:
        nonlocal state
        state = (state * 1_664_525 + 1_013_904_223) % 2**32
        return (state >> 16) % choices

    labels = [[draw(32) for _ in range(128)] for _ in range(3)]
    masks = [[CLASSES[draw(18)].id if draw(3) == 0 or id2label[id].ignoreInEval else id for id in label] for label in labels]
    files = [save(scratch / f"{number}.png", np.reshape(ids, (8, 16))) for number, ids in enumerate(masks + labels)]
    miou, ious = score(files[:3], files[3:], scratch)
    print(f"{miou}\n" + ", ".join("None" if iou is None else f"Some({iou})" for iou in ious.values()))


def stand_in(leg: Path, root: Path) -> Path:
    ids = np.array([name2label[name].id for name in CAMVID] + [name2label["static"].id] * (256 - len(CAMVID)))
    for number, image in enumerate(sorted((leg / "images").glob("*.png"))):
        name = f"val/town{number % 3}/town{number % 3}_000000_{number:06}"
        save(root / f"leftImg8bit/{name}_leftImg8bit.png", np.array(Image.open(image)))
        save(root / f"gtFine/{name}_gtFine_labelIds.png", ids[np.array(Image.open(leg / "labels" / image.name))])
    return root


def compare(program: Path, root: Path, model: Path, method: str, scratch: Path) -> None:
    outputs = ["--masks", str(scratch / "masks"), "--report", str(scratch / "report.json")]
    subprocess.run([program, "replay", root, "--model", model, "--method", method, *outputs], check=True)
    [leg] = json.loads((scratch / "report.json").read_text())["legs"]
    by_id = json.loads((model / "config.json").read_text())["id2label"]
    names = [by_id[str(number)] for number in range(len(by_id))]
    ids = np.array([name2label[name].id for name in names])
    labels = sorted(root.glob("gtFine/val/*/*_gtFine_labelIds.png"))
    ours = [scratch / "masks/1/cityscapes-val" / label.name.replace("gtFine_labelIds", "leftImg8bit") for label in labels]
    masks = [save(scratch / "ids" / mask.name, ids[np.array(Image.open(mask))]) for mask in ours]
    (miou, ious), our_ious = score(masks, labels, scratch), dict(zip(names, leg["class_iou"]))
    rows = [("mIoU", leg["miou"], miou), *((name, our_ious.get(name), iou) for name, iou in ious.items())]
    print(f"{len(labels)} frames\n\n| | acclimate | cityscapesscripts |\n|---|---|---|")
    print("\n".join(f"| {name} | {our} | {their} |" for name, our, their in rows))
    if any(our != their for _, our, their in rows):
        raise SystemExit("they differ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", type=Path)
    parser.add_argument("--stand-in", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--method", default="frozen")
    parser.add_argument("--program", type=Path, default=Path("target/release/acclimate"))
    args = parser.parse_args()
    if bool(args.root or args.stand_in) != bool(args.model):
        parser.error("--model goes with --root or --stand-in")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if args.model:
            compare(args.program, args.root or stand_in(args.stand_in, scratch / "cityscapes"), args.model, args.method, scratch)
        else:
            print_pinned(scratch)


if __name__ == "__main__":
    main()
