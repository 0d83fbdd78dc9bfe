#!/usr/bin/env python3
"""Writes `fixtures/vit/`: a small seeded Vision Transformer, and what the reference makes of it over a few frames.

`make_classifier.py OUT IMAGE...` does the same for `hybrid` alone, with the trained model in `OUT/model`.
"""

import re
import sys
from pathlib import Path

import classifier
import make_fixtures
import numpy as np
import torch
import torch.nn.functional as F
from methods import Settings
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import ViTConfig, ViTForImageClassification

SIDE, STEPS = 64, 6
FAST = {**make_fixtures.FAST, "threshold": 0.25}
CASES = {"hybrid": FAST, "hybrid-icat": {**FAST, "labels": "soft"}, "tent": FAST, "cotica": FAST}
RENAMES = [
    (r"^token$", "mima.token"),
    (r"^rec_head", "mima.head"),
    (r"vit\.layers", "vit.encoder.layer"),
    (r"mlp\.(down|up|scale)", r"adapter.\1"),
    (r"(mlp\.)+fc1", "intermediate.dense"),
    (r"(mlp\.)+fc2", "output.dense"),
    ("q_proj", "attention.query"),
    ("k_proj", "attention.key"),
    ("v_proj", "attention.value"),
    ("o_proj", "output.dense"),
]


def named(model: nn.Module) -> dict[str, Tensor]:
    weights = dict(model.named_parameters())
    for pattern, replacement in RENAMES:
        weights = {re.sub(pattern, replacement, name): weight for name, weight in weights.items()}
    return weights


@torch.no_grad()
def make_model(folder: Path) -> Tensor:
    """More classes than a byte holds, and logits sure enough that the threshold chooses both ways. Returns frames."""
    blobs = F.interpolate(torch.rand(STEPS, 3, 3, 3), (SIDE, SIDE), mode="bicubic")
    frames = (255 * (blobs + 0.05 * torch.randn_like(blobs))).clamp(0, 255).byte()
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 40}
    model = ViTForImageClassification(ViTConfig(**shape, patch_size=8, image_size=SIDE, num_labels=300)).eval()
    for name, weight in model.named_parameters():
        make_fixtures.shake(name, weight)
    model.vit.embeddings.position_embeddings.normal_(0, 0.3)
    model.classifier.weight.mul_(8)[260:].mul_(1.3)
    model.classifier.bias.sub_(model(classifier.normalise(frames / 255)).logits.mean(0))
    model.save_pretrained(folder / "model")
    return frames.permute(0, 2, 3, 1)


def run_case(folder: Path, name: str, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    method = classifier.METHODS[name](classifier.load(str(folder / "model")), Settings(**CASES[name]))
    with torch.no_grad():
        for key, weight in [*named(method.student).items(), *named(method.teacher).items()]:
            if make_fixtures.is_extra(key):
                weight.copy_(inputs.setdefault(f"extras/{key}", weight + 0.05 * torch.randn_like(weight)))
    losses, full, served, outputs = [], [], [], {}

    def learn(loss: Tensor, only: list[nn.Parameter] | None = None) -> None:
        losses.append(loss.item())
        full.append(only is None)
        type(method).learn(method, loss, only)

    method.learn = learn
    for frame, hidden in zip(inputs["frames"], inputs["hidden"], strict=True):
        method.draw_patches = lambda _, hidden=hidden: hidden.bool()
        served.append(method(frame.permute(2, 0, 1)[None] / 255))
        outputs = outputs or {f"gradient/{key}": w.grad.clone() for key, w in named(method.student).items() if w.grad is not None}
    print(name, full, np.round(losses, 3), *torch.cat(served).max(1))
    return outputs | {"losses": torch.tensor(losses), "full": torch.tensor(full).byte(), "served": torch.cat(served)}


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        folder, cases = Path(sys.argv[1]), ["hybrid"]
        frames = torch.tensor(np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in sys.argv[2:]]))
    else:
        folder, cases = make_fixtures.FOLDER / "vit", list(CASES)
        frames = make_model(folder)
    with torch.no_grad():
        # By the library's own forward pass, which the reference's is thereby held against too.
        logits = classifier.load(str(folder / "model"))(classifier.normalise(frames.permute(0, 3, 1, 2) / 255)).logits
    squares = frames.shape[1] // FAST["mask_patch"]
    inputs = {"frames": frames, "logits": logits, "hidden": (torch.rand(len(frames), squares, squares) < 0.6).byte()}
    for name, tensors in [*((case, run_case(folder, case, inputs)) for case in cases), ("inputs", inputs)]:
        save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, folder / f"{name}.safetensors")


if __name__ == "__main__":
    main()
