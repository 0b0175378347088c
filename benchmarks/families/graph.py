"""The graph family, with the default claim: `Session` against onnxruntime, and the backend against Inductor."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import onnxruntime
import torch

from benchmarks import networks
from benchmarks.peers import onnx
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, words
from rewarp.graph import Session


def work(model: bytes, feed: dict[str, Array], settings: Settings, level: float, outliers: float = 0) -> Work:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = settings.threads, 3

    def contender(session: Any) -> Contender:
        return Contender(partial(session.run, None, feed), lambda outputs: outputs[0])

    peers = {"onnxruntime": contender(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]))}
    return Work(lambda: contender(Session(model)), peers, list(feed.values()), level, 0.1, outliers, turn=0.1)


@dataclass(frozen=True)
class OneNode:
    op_type: str
    shape: Size
    amount: float = 0  # a resize's scale, or the number of boxes
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return words("node", self.op_type, *map(str, self.attributes.values()), self.shape, self.amount)

    def redrawn(self, random: np.random.Generator) -> Self:
        return replace(self, shape=self.shape[:2] + redraw(self.shape[2:], random))

    def work(self, settings: Settings) -> Work:
        random, (batch, _, height, width) = np.random.default_rng(0), self.shape
        feed, constants = {"x": random.random(self.shape, np.float32)}, {}
        theta = np.float32(np.tile([[0.9, 0.3, 0.02], [-0.3, 0.9, 0]], (batch, 1, 1)))
        if self.op_type == "Resize":
            inputs, constants = ["x", "", "scales"], {"scales": np.float32([1, 1, self.amount, self.amount])}
        elif self.op_type == "GridSample":
            inputs = ["x", "grid"]
            feed["grid"] = torch.nn.functional.affine_grid(torch.from_numpy(theta), list(self.shape), False).numpy()
        elif self.op_type == "AffineGrid":
            inputs, feed, constants = ["theta", "size"], {"theta": theta}, {"size": np.array(self.shape)}
        else:
            inputs, corners = ["x", "boxes", "images"], random.random((int(self.amount), 2)) * (width, height) * 0.6
            sides = random.uniform(0.1, 0.4, corners.shape) * (width, height)
            feed |= {"boxes": np.float32(np.hstack([corners, corners + sides])), "images": np.zeros(len(sides), int)}
        node = onnx.node(self.op_type, inputs, ["y"], **self.attributes)
        return work(onnx.model([node], feed, constants), feed, settings, 1 / 255)


@dataclass(frozen=True)
class Model:
    kind: str  # "resampling" if that takes half of onnxruntime's time or more
    label: str
    network: Callable[[], torch.nn.Module]
    shape: Size
    dynamic_axes: Size = ()
    multiple: int = 1  # of which the input's sides must be
    traces: bool = True  # otherwise PyTorch's default exporter writes it

    @property
    def name(self) -> str:
        return words(
            self.kind,
            "model",
            self.label,
            self.shape,
            "dynamic" * bool(self.dynamic_axes),
            "dynamo" * (not self.traces),
        )

    def redrawn(self, random: np.random.Generator) -> Self:
        sides = tuple(side - side % self.multiple for side in redraw(self.shape[2:], random))
        return replace(self, shape=self.shape[:2] + sides)

    def work(self, settings: Settings) -> Work:
        torch.manual_seed(0)
        model = networks.export(self.network(), self.shape, self.dynamic_axes, self.traces)
        return work(model, {"x": np.random.default_rng(0).random(self.shape, np.float32)}, settings, 1 / 255, 1e-4)


@dataclass(frozen=True)
class Compiled(Model):
    trains: bool = False  # then the result is the gradient of the input

    @property
    def name(self) -> str:
        return words("compiled", self.label, self.shape, "training" * self.trains)

    def work(self, settings: Settings) -> Work:
        torch.manual_seed(0)
        torch.compiler.reset()
        network, x = self.network(), torch.rand(self.shape, requires_grad=self.trains)

        def contender(backend: str) -> Contender:
            compiled = torch.compile(network, backend=backend, dynamic=False)
            if not self.trains:
                return Contender(partial(torch.no_grad(compiled), x))
            return Contender(lambda: torch.autograd.grad(compiled(x).sum(), [x, *network.parameters()])[0])

        peers = {"inductor": contender("inductor")}
        level = float(peers["inductor"].call().float().square().mean().sqrt()) / 255  # which also compiles it
        return Work(partial(contender, "rewarp"), peers, [x.detach().numpy()], level, 2, 0.01, turn=0.1)


MAPS, DEEP, IMAGES = (1, 64, 128, 128), (1, 256, 32, 32), (8, 3, 256, 256)
POOLING = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}

ROWS = [
    *(OneNode("Resize", shape, 2, {"mode": mode}) for mode in ("nearest", "linear", "cubic") for shape in (MAPS, DEEP)),
    OneNode("Resize", MAPS, 2, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}),
    OneNode("Resize", MAPS, 0.5, {"mode": "linear"}),
    OneNode("Resize", MAPS, 0.4, {"mode": "linear", "antialias": 1}),
    OneNode("Resize", (1, 21, 64, 64), 8, {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
    *(OneNode("GridSample", shape, 0, {"mode": "linear"}) for shape in (MAPS, DEEP, IMAGES)),
    *(OneNode("GridSample", MAPS, 0, {"mode": mode}) for mode in ("nearest", "cubic")),
    OneNode("AffineGrid", IMAGES),
    OneNode("RoiAlign", (1, 256, 50, 68), 100, POOLING),
    Model("resampling", "spatial transformer", networks.SpatialTransformer, IMAGES),
    Model("resampling", "u-net", networks.UNet, (1, 3, 512, 512)),
    Model("resampling", "u-net", networks.UNet, (1, 3, 384, 512), (0, 2, 3)),
    Model("resampling", "flow", networks.FlowWarp, (1, 6, 384, 512)),
    Model("resampling", "spatial transformer", networks.SpatialTransformer, IMAGES, traces=False),
    Model("resampling", "u-net", networks.UNet, (1, 3, 512, 512), traces=False),
    Model("resampling", "flow", networks.FlowWarp, (1, 6, 384, 512), traces=False),
    Model("other", "wide u-net", partial(networks.UNet, 64, 2), (1, 3, 256, 256)),
    Model("other", "wide u-net", partial(networks.UNet, 64, 2), (1, 3, 250, 300), (2, 3)),
    Model("other", "wide nearest u-net", partial(networks.UNet, 64, 2, "nearest"), (1, 3, 256, 256), (2, 3)),
    Model("other", "small u-net", partial(networks.UNet, 8, 2, "nearest"), (1, 3, 32, 32)),
    Model("other", "small spatial transformer", partial(networks.SpatialTransformer, 1), (1, 1, 28, 28), (0,)),
    Model("other", "nearest decoder", networks.Decoder, (1, 64, 16, 16)),
    Model("other", "bilinear decoder", partial(networks.Decoder, 64, "bilinear"), (1, 64, 16, 16)),
    Model("other", "bilinear 1x1 decoder", partial(networks.Decoder, 32, "bilinear", 1), (1, 32, 32, 32)),
    Model("other", "pyramid", networks.Pyramid, (1, 3, 512, 512), multiple=16),
    Model("other", "embedding", networks.Embedding, (1, 3, 448, 448)),
    Model("resampling", "embedding", networks.Embedding, (1, 3, 448, 448), (2, 3)),
    Compiled("", "spatial transformer", networks.SpatialTransformer, IMAGES),
    Compiled("", "spatial transformer", networks.SpatialTransformer, IMAGES, trains=True),
    Compiled("", "u-net", networks.UNet, (1, 3, 512, 512)),
    Compiled("", "flow", networks.FlowWarp, (1, 6, 384, 512)),
    Compiled("", "bilinear 1x1 decoder", partial(networks.Decoder, 32, "bilinear", 1), (1, 32, 32, 32)),
    Compiled("", "bilinear 1x1 decoder", partial(networks.Decoder, 32, "bilinear", 1), (1, 32, 32, 32), trains=True),
]
