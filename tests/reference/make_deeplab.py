#!/usr/bin/env python3
"""Writes `fixtures/deeplab/`: a tiny DeepLabV3 of each library, with its logits and one step's gradients.

It needs `pip install mmsegmentation mmcv-lite==2.1.0 ftfy`. With `--real`, it writes the same for a whole ResNet-50 into
another folder, which the test takes from ACCLIMATE_DEEPLAB_CASES.
"""

import argparse
import copy
import json
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import torch
from deeplab import RESNET_50, DeepLab, of_torchvision
from make_fixtures import FOLDER, is_extra, shake
from methods import METHODS, Settings, normalise
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import ResNetConfig, ResNetForImageClassification

# Wide enough for every atrous rate to reach inside the map, and no multiple of a stride.
WIDTH, HEIGHT, PATCH = 309, 107, 32
CLASSES = ("sky", "road", "car")
# Widths below and at a vector's 16 lanes, as the CPU engine convolves them differently.
TINY = {"embedding_size": 4, "depths": [1, 2, 2, 2], "hidden_sizes": [8, 16, 64, 16], "decoder_hidden_size": 16}
TO_TRANSFORMERS = [
    (r"^conv1", "embedder.embedder.convolution"),
    (r"^bn1", "embedder.embedder.normalization"),
    (r"^layer(\d)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers"),
    (r"conv(\d)", lambda found: f"layer.{int(found[1]) - 1}.convolution"),
    (r"bn(\d)", lambda found: f"layer.{int(found[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
]


def of_mmsegmentation(real: bool) -> DeepLab:
    """With the arguments of its `deeplabv3_r50-d8.py`."""
    sys.modules["mmcv.ops"] = MagicMock()  # compiled, and used by other heads alone
    from mmseg.models import ASPPHead, ResNetV1c

    stem, base, width = (64, 64, 512) if real else (6, 2, 16)
    if not real:
        ResNetV1c.arch_settings = {50: (ResNetV1c.arch_settings[50][0], (1, 1, 2, 2))}
    dilated = {"dilations": (1, 1, 2, 4), "strides": (1, 2, 1, 1), "contract_dilation": True}
    backbone = ResNetV1c(depth=50, stem_channels=stem, base_channels=base, **dilated)
    shape = {"in_channels": 32 * base, "in_index": 3, "channels": width, "num_classes": len(CLASSES)}
    head = ASPPHead(dilations=(1, 12, 24, 36), norm_cfg={"type": "BN"}, **shape)
    return DeepLab(backbone, head, len(CLASSES)).eval()


@torch.no_grad()
def shaken(model: DeepLab, image: Tensor, backbone: Path | None = None) -> DeepLab:
    """With statistics near the true ones, so that no layer is silent, and values that f16 holds exactly."""
    for name, weight in model.named_parameters():
        shake(name, weight)
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    if backbone:
        model.backbone.load_state_dict({k: v for k, v in load_file(backbone).items() if not k.startswith("fc.")})
        norms = [layer for layer in norms if layer not in set(model.backbone.modules())]

    def remember(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
        norm.running_mean.copy_(mean + 0.3 * (variance + 0.1).sqrt() * torch.randn_like(mean))
        norm.running_var.copy_((variance + 0.1) * (0.7 + 0.6 * torch.rand_like(variance)))

    hooks = [norm.register_forward_pre_hook(remember) for norm in norms]
    model(normalise(image))
    for hook in hooks:
        hook.remove()
    return model.half().float()


def expected(model: DeepLab, image: Tensor) -> dict[str, Tensor]:
    """In double precision. The logits of `frozen`, of `bn` and with adapters, and the gradients of a step of `hybrid`."""
    model, image = copy.deepcopy(model).double(), image.double()
    bn = METHODS["bn"](copy.deepcopy(model), Settings()).model
    hybrid = METHODS["hybrid"](copy.deepcopy(model), Settings(lr=0.0, mask_patch=PATCH))
    out = {"hidden": (torch.rand(-(-HEIGHT // PATCH), -(-WIDTH // PATCH)) < 0.4).float()}
    with torch.no_grad():
        for name, weight in hybrid.student.double().named_parameters():
            if is_extra(name):
                shake(name, weight)
                out[f"extras/{name}"] = weight.mul_(0.3).copy_(weight.half()).half()
        hybrid.teacher.double().load_state_dict(hybrid.student.state_dict())
        for name, network in {"frozen": model, "bn": bn, "adapted": hybrid.teacher}.items():
            out[name] = network(normalise(image)).logits[0].permute(1, 2, 0).float()
    pixels = out["hidden"].bool().repeat_interleave(PATCH, 0).repeat_interleave(PATCH, 1)
    hybrid.draw_mask = lambda _: pixels[None, None, :HEIGHT, :WIDTH]
    hybrid(image)
    return out | {f"gradient/{name}": weight.grad.float() for name, weight in hybrid.student.named_parameters()}


@torch.no_grad()
def save_backbone(model: DeepLab, image: Tensor, folder: Path) -> None:
    """As `microsoft/resnet-50` is saved."""
    theirs = ResNetForImageClassification(ResNetConfig(**TINY)).eval()
    weights = model.backbone.state_dict()
    for pattern, replacement in TO_TRANSFORMERS:
        weights = {re.sub(pattern, replacement, name): weight for name, weight in weights.items()}
    theirs.resnet.load_state_dict(weights)
    torch.testing.assert_close(theirs(image, output_hidden_states=True).hidden_states[3], model.backbone[:-1](image))
    theirs.half().save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", nargs=2, type=Path, default=(None, FOLDER / "deeplab"), metavar=("TIMM_WEIGHTS", "OUT"))
    backbone, folder = parser.parse_args().real
    torch.manual_seed(0)
    torch.set_num_threads(1)
    frame = load_file(FOLDER / "inputs.safetensors")["frames"].flatten()[: 3 * WIDTH * HEIGHT].view(HEIGHT, WIDTH, 3)
    image = frame.permute(2, 0, 1)[None] / 255
    models = {
        "torchvision": shaken(of_torchvision(RESNET_50 if backbone else TINY, 16, len(CLASSES)), image, backbone),
        "mmsegmentation": shaken(of_mmsegmentation(bool(backbone)), image),
    }
    for name, model in models.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        save_file({key: tensor.contiguous() for key, tensor in expected(model, image).items()}, folder / f"{name}.safetensors")
        weights = copy.deepcopy(model).half().state_dict()
        if name == "torchvision":
            torch.save(weights | {"aux_classifier.4.bias": torch.zeros(3)}, folder / name / "weights.pth")
            config = {"model_type": "deeplabv3", "output_stride": 16, "id2label": dict(enumerate(CLASSES))}
            (folder / name / "config.json").write_text(json.dumps(config) + "\n")
        else:
            from mmengine.logging import MessageHub

            log = MessageHub.get_current_instance()
            log.update_scalar("train/loss", 0.5)
            saved = {"meta": {"dataset_meta": {"classes": CLASSES}}, "message_hub": log.state_dict()}
            saved["state_dict"] = weights | {"auxiliary_head.conv_seg.bias": torch.zeros(3)}
            torch.save(saved, folder / name / "iter_40000.pth")
    if not backbone:
        save_backbone(models["torchvision"], image, folder / "backbone")


if __name__ == "__main__":
    main()
