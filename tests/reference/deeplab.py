"""DeepLabV3 from torchvision's or mmsegmentation's own modules, in the form that `methods.py` takes."""

import json
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from methods import resize
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck, resnet50
from torchvision.models.segmentation.deeplabv3 import ASPP

RESNET_50 = {"embedding_size": 64, "depths": [3, 4, 6, 3], "hidden_sizes": [256, 512, 1024, 2048], "decoder_hidden_size": 256}
STRIDES = {"deeplabv3": 8, "deeplabv3-os16": 16}


class Adapter(nn.Module):
    """A linear bottleneck before a block's last convolution. It starts as a no-op."""

    def __init__(self, width: int, rank: int = 8) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def before(self, _layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0] + self.up(self.down(inputs[0].movedim(1, -1))).movedim(-1, 1)


class Mima(nn.Module):
    """A learnt token in place of the stem's hidden positions, and the layer that rebuilds their pixels."""

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.token, self.head, self.hidden = nn.Parameter(torch.zeros(width)), nn.Conv2d(features, 3 * 4 * 4, 1), None

    def after(self, _layer: nn.Module, _inputs: tuple[Tensor], x: Tensor) -> Tensor:
        return x if self.hidden is None else torch.where(self.hidden[:, :, ::4, ::4], self.token.view(-1, 1, 1), x)


class DeepLab(nn.Module):
    """Its parameters have the names that they have in the library that it comes from."""

    def __init__(self, backbone: nn.Module, head: nn.Module, classes: int) -> None:
        super().__init__()
        self.backbone, self.config = backbone, SimpleNamespace(num_labels=classes)
        self.add_module("classifier" if isinstance(head, nn.Sequential) else "decode_head", head)

    def forward(self, x: Tensor) -> SimpleNamespace:
        if hasattr(self, "classifier"):
            features = self.backbone(x)
            return SimpleNamespace(logits=self.classifier(features), features=features)
        stages = self.backbone(x)
        return SimpleNamespace(logits=self.decode_head(stages), features=stages[-1])

    def extend(self) -> list[nn.Parameter]:
        """Adds what Hybrid-TTA needs. Returns the parameters of an adapter update."""
        blocks = [module for module in self.backbone.modules() if hasattr(module, "conv3")]
        for block in blocks:
            block.adapter = Adapter(block.conv3.in_channels)
            block.conv3.register_forward_pre_hook(block.adapter.before)
        self.mima = Mima(blocks[0].conv1.in_channels, blocks[-1].conv3.out_channels)
        self.backbone.maxpool.register_forward_hook(self.mima.after)
        heavy = {id(layer.weight) for block in blocks for layer in (block.conv1, block.conv2, block.conv3)}
        return [weight for weight in self.parameters() if id(weight) not in heavy]

    def masked(self, x: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        self.mima.hidden = hidden
        out = self(x)
        return out.logits, F.pixel_shuffle(resize(self.mima.head(out.features), hidden[:, :, ::4, ::4].shape[2:]), 4)


def of_torchvision(shape: dict, stride: int, classes: int) -> DeepLab:
    """As `deeplabv3_resnet50`, with any widths, depths and output stride."""
    maker, backbone, width = resnet50(), nn.Sequential(), shape["decoder_hidden_size"]
    maker.inplanes = stem = shape["embedding_size"]
    layers = {"conv1": nn.Conv2d(3, stem, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(stem)}
    layers |= {"relu": maker.relu, "maxpool": maker.maxpool}
    for stage, (wide, depth) in enumerate(zip(shape["hidden_sizes"], shape["depths"], strict=True)):
        layers[f"layer{stage + 1}"] = maker._make_layer(Bottleneck, wide // 4, depth, 2 if stage else 1, 4 << stage > stride)
    for name, layer in layers.items():
        backbone.add_module(name, layer)
    pyramid = ASPP(shape["hidden_sizes"][-1], [rate * 16 // stride for rate in (6, 12, 18)], width)
    rest = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, classes, 1)
    return DeepLab(backbone, nn.Sequential(pyramid, *rest), classes).eval()


def load(name: str) -> DeepLab | None:
    """Random weights by a name, or a folder that `acclimate train` wrote. `None` for another kind of model."""
    if name in STRIDES:
        return of_torchvision(RESNET_50, STRIDES[name], 19)
    file = Path(name) / "config.json"
    config = json.loads(file.read_text()) if file.exists() else {}
    if config.get("model_type") != "deeplabv3":
        return None
    model = of_torchvision(config, config["output_stride"], len(config["id2label"]))
    model.load_state_dict(load_file(Path(name) / "model.safetensors"))
    return model
