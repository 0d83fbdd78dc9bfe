#!/usr/bin/env python3
"""The methods of `methods.py` for a Vision Transformer, which gives each frame one label. Run, it times one.

A method is called with an RGB image in [0, 1], shape (1, 3, H, W), and returns class probabilities. One fixed threshold
stands in for ICAT, and there is no ICWL.
"""

import argparse
import json
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from adapt import bench
from methods import SCALES, AdaptMlp, MeanTeacher, Settings, frozen_copy, resize
from torch import Tensor, nn
from transformers import ViTConfig, ViTForImageClassification


def load(name: str) -> nn.Module:
    """A model folder, or random weights in the shape of ViT-B/16."""
    if name == "vit-b16":
        return ViTForImageClassification(ViTConfig(num_labels=1000)).eval()
    return ViTForImageClassification.from_pretrained(name).eval()


def normalise(image: Tensor) -> Tensor:
    return 2 * image - 1


def encode(model: nn.Module, x: Tensor, hidden: Tensor | None = None) -> Tensor:
    """The last tokens. Positions are resized bilinearly, and the mask token takes the place of `hidden` patches."""
    embeddings, side = model.vit.embeddings, model.config.image_size // model.config.patch_size
    patches, positions = embeddings.patch_embeddings.projection(x), embeddings.position_embeddings
    if hidden is not None:
        patches = torch.where(hidden, model.token.view(1, -1, 1, 1), patches)
    patches = patches + resize(positions[:, 1:].mT.unflatten(2, (side, side)), patches.shape[2:])
    first = (embeddings.cls_token + positions[:, :1]).expand(len(x), -1, -1)
    tokens = torch.cat([first, patches.flatten(2).mT], 1)
    for layer in model.vit.layers:
        tokens = layer(tokens)
    return model.vit.layernorm(tokens)


def logits(model: nn.Module, x: Tensor) -> Tensor:
    return model.classifier(encode(model, x)[:, 0])


def view_average(model: nn.Module, x: Tensor, plain: Tensor, scales: tuple[float, ...]) -> Tensor:
    """Mean class probabilities over each scale, in whole patches, plain and mirrored."""
    total, patch = plain + logits(model, x.flip(3)).softmax(1), model.config.patch_size
    for scale in (scale for scale in scales if scale != 1):
        view = resize(x, tuple((int(side * scale + 0.5) + patch // 2) // patch * patch for side in x.shape[2:]))
        total = total + logits(model, torch.cat([view, view.flip(3)])).softmax(1).sum(0)
    return total / (2 * len(scales))


def cross_entropy(student: Tensor, target: Tensor, settings: Settings) -> Tensor:
    return F.cross_entropy(student, target.argmax(1) if settings.labels == "hard" else target)


class Frozen:
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self.model = model.requires_grad_(False)

    def __call__(self, image: Tensor) -> Tensor:
        return logits(self.model, normalise(image)).softmax(1)


class Tent:
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self.student = self.teacher = model.requires_grad_(False)
        norms = [p.requires_grad_() for m in model.modules() if isinstance(m, nn.LayerNorm) for p in m.parameters()]
        self.adam = torch.optim.Adam(norms, settings.lr, fused=True)

    def learn(self, loss: Tensor, only: None = None) -> None:
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()

    def __call__(self, image: Tensor) -> Tensor:
        log_probs = logits(self.student, normalise(image)).log_softmax(1)
        self.learn(-(log_probs.exp() * log_probs).sum())
        return log_probs.detach().exp()


class Cotta(MeanTeacher):
    def __init__(self, model: nn.Module, settings: Settings) -> None:
        super().__init__(model, settings)
        self.source = frozen_copy(model)

    def __call__(self, image: Tensor) -> Tensor:
        x = normalise(image)
        plain = logits(self.teacher, x).softmax(1)
        sure = logits(self.source, x).softmax(1).max() >= self.s.threshold
        target = torch.where(sure, plain, view_average(self.teacher, x, plain, SCALES))
        self.learn(cross_entropy(logits(self.student, x), target, self.s))
        with torch.no_grad():
            for weight, original in zip(self.weights, self.source.parameters()) if self.s.restore else ():
                weight.copy_(torch.where(torch.rand_like(weight) < self.s.restore, original, weight))
        return target


class Hybrid(MeanTeacher):
    """Hybrid-TTA, with SimMIM's mask token and linear head."""

    tau: Tensor | float = 0.0

    def __init__(self, model: nn.Module, settings: Settings) -> None:
        width, self.patch = model.config.hidden_size, model.config.patch_size
        for layer in model.vit.layers:
            layer.mlp = AdaptMlp(layer.mlp, width)
        model.token, model.rec_head = nn.Parameter(torch.zeros(1, 1, width)), nn.Conv2d(width, 3 * self.patch**2, 1)
        super().__init__(model, settings)
        adapters = (".mlp.down.", ".mlp.up.", ".mlp.scale")
        self.light = [p for name, p in model.named_parameters() if ".layers." not in name or any(a in name for a in adapters)]

    def draw_patches(self, x: Tensor) -> Tensor:
        """True for each square of `mask_patch` at which the student may not look."""
        return torch.rand([-(-side // self.s.mask_patch) for side in x.shape[2:]]) < self.s.mask_ratio

    def target(self, x: Tensor, served: Tensor) -> Tensor:
        return served

    def __call__(self, image: Tensor) -> Tensor:
        x, s, patch = normalise(image), self.s, self.patch
        served = logits(self.teacher, x).softmax(1)
        hidden = self.draw_patches(x).repeat_interleave(s.mask_patch, 0).repeat_interleave(s.mask_patch, 1)
        hidden = hidden[: x.shape[2], : x.shape[3]]
        tokens = encode(self.student, x, hidden[::patch, ::patch])
        loss = cross_entropy(self.student.classifier(tokens[:, 0]), self.target(x, served), s)
        rebuilt = F.pixel_shuffle(self.student.rec_head(tokens[:, 1:].mT.unflatten(2, (x.shape[2] // patch, -1))), patch)
        rec = ((rebuilt - x).abs() * hidden).sum() / (3 * hidden.sum()).clamp(min=1)
        full = s.gate == "full" or (s.gate == "ddsd" and bool(loss > self.tau))
        self.tau = s.gate_ema * self.tau + (1 - s.gate_ema) * loss.detach()
        self.learn(loss + s.rec_weight * rec, None if full else self.light)
        return served


class HybridIcat(Hybrid):
    def target(self, x: Tensor, served: Tensor) -> Tensor:
        return torch.where(served.max() >= self.s.threshold, served, view_average(self.teacher, x, served, (1.0,)))


METHODS = {
    "frozen": Frozen,
    "tent": Tent,
    "cotta": Cotta,
    "cotica": lambda model, settings: Cotta(model, replace(settings, restore=0.0)),
    "hybrid": Hybrid,
    "hybrid-icat": HybridIcat,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["bench"])
    parser.add_argument("--model", default="vit-b16")
    parser.add_argument("--method", choices=METHODS, default="frozen")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default="224x224")
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args(namespace=argparse.Namespace(cuda=False))
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    method = METHODS[args.method](load(args.model), Settings())

    def predict(rgb: np.ndarray) -> np.ndarray:
        return method(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255).numpy()

    print(json.dumps(bench(predict, args)))


if __name__ == "__main__":
    main()
