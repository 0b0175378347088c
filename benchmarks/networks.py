"""Small PyTorch networks that resample, and their export to ONNX."""

import io
import logging
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU())


class SpatialTransformer(nn.Module):
    """Predicts a matrix from a thumbnail, and warps the input by it."""

    def __init__(self, channels: int = 3) -> None:
        super().__init__()
        self.locate = nn.Sequential(nn.AvgPool2d(4), block(channels, 8, 2), block(8, 16, 2), nn.AdaptiveAvgPool2d(1))
        self.matrix = nn.Linear(16, 6)

    def forward(self, x: Tensor) -> Tensor:
        theta = torch.eye(2, 3) + self.matrix(self.locate(x).flatten(1)).view(-1, 2, 3)
        return functional.grid_sample(x, functional.affine_grid(theta, list(x.shape), False), align_corners=False)


class UNet(nn.Module):
    """Finds scores at a quarter of the input's size, enlarges them, and gives each pixel's class."""

    def __init__(self, width: int = 16, classes: int = 21, mode: str = "bilinear") -> None:
        super().__init__()
        self.mode = mode
        self.stem = nn.Sequential(block(3, width, 2), block(width, width, 2))
        self.down = nn.ModuleList([block(width, 2 * width, 2), block(2 * width, 4 * width, 2)])
        self.up = nn.ModuleList([block(6 * width, 2 * width), block(3 * width, width)])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up in self.up:
            skip = skips.pop()
            x = up(torch.cat([functional.interpolate(x, skip.shape[2:], mode=self.mode), skip], 1))
        return functional.interpolate(self.head(x), image.shape[2:], mode="bilinear").argmax(1)


class FlowWarp(nn.Module):
    """Predicts a coarse flow between two frames, enlarges it, and warps the second frame onto the first."""

    def __init__(self, channels: int = 3) -> None:
        super().__init__()
        self.flow = nn.Sequential(nn.AvgPool2d(4), block(2 * channels, 16, 2), block(16, 16), nn.Conv2d(16, 2, 3, 1, 1))

    def forward(self, frames: Tensor) -> Tensor:
        height, width = frames.shape[2:]
        flow = functional.interpolate(self.flow(frames), (height, width), mode="bilinear")
        still = torch.stack(torch.meshgrid(torch.linspace(-1, 1, width), torch.linspace(-1, 1, height), indexing="xy"))
        second = frames[:, frames.shape[1] // 2 :]
        return functional.grid_sample(second, (still + flow).permute(0, 2, 3, 1), "bilinear", "border", True)


class Decoder(nn.Module):
    """Doubles its input three times, with a convolution after each: nearly all its time is theirs."""

    def __init__(self, width: int = 64, mode: str = "nearest", kernel: int = 3) -> None:
        super().__init__()
        layers = [nn.Conv2d(width, width, 1)]
        for _ in range(3):
            layers += [nn.Upsample(scale_factor=2, mode=mode), nn.Conv2d(width, width, kernel, 1, "same"), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, 3, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Pyramid(nn.Module):
    """A detector's neck: each level is doubled and joined to the one below, between convolutions."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(inputs, width, 3, 2, 1) for inputs in (3, width, width, width))
        self.up = nn.ModuleList(nn.Conv2d(2 * width, width, 1) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        levels = [x := functional.silu(down(x)) for down in self.down][:-1]
        for up in self.up:
            x = functional.silu(up(torch.cat([functional.interpolate(x, scale_factor=2), levels.pop()], 1)))
        return x


class Embedding(nn.Module):
    """A vision transformer's first step: patches, plus a table of positions that is resized to their number."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, width, 16, 16), nn.Parameter(torch.rand(1, width, 37, 37))

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x)
        return patches + functional.interpolate(self.positions, patches.shape[2:], mode="bicubic")


def export(network: nn.Module, shape: Sequence[int], dynamic_axes: Sequence[int] = (), traces: bool = True) -> bytes:
    """Its input is named "x". The tracing exporter is much quicker than the newer one, which is PyTorch's default."""
    file, axes = io.BytesIO(), {"x": {axis: f"length{axis}" for axis in dynamic_axes}}
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(*shape),)
        if not traces:
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists what torchvision would add
            program = torch.onnx.export(network.eval(), example, input_names=["x"], opset_version=20, verbose=False)
            return program.model_proto.SerializeToString()
        torch.onnx.export(
            network.eval(), example, file, input_names=["x"], opset_version=20, dynamo=False, dynamic_axes=axes
        )
    return file.getvalue()
