"""Register two photographs by gradient descent, and write a picture of the result.

They are a stereo pair, so no single warp can match them. The second is also turned and shrunk. An affine matrix undoes
that, coarse to fine, and a smooth flow field then follows the parallax.
"""

import argparse
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

import rewarp as rw

SIZE = (250, 370)
CAPTION = 28


def photograph(name: str) -> torch.Tensor:
    with (files("skimage") / "data" / name).open("rb") as file:
        pixels = torch.from_numpy(np.array(Image.open(file).convert("RGB")))
    return rw.resize(pixels.permute(2, 0, 1)[None], SIZE, dtype="float32") / 255


def mismatch(fixed: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    """The mean difference where the moved image, whose last channel is its coverage, has pixels."""
    colours, coverage = moved[:, :3], moved[:, 3:]
    return (colours - fixed * coverage).abs().mean() / coverage.mean()


def register(fixed: torch.Tensor, moving: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The grid of the best affine warp, and that grid with the flow."""
    theta = torch.eye(2, 3)[None].requires_grad_()
    flow = torch.zeros(1, 2, 2, 3)

    def grid(size: torch.Size) -> torch.Tensor:
        return rw.affine_grid(theta, size, grid_layout="first") + rw.resize(flow, size, method="cubic")

    def descend(parameter: torch.Tensor, scale: float, rate: float) -> None:
        target, source = rw.resize(fixed, scale=scale), rw.resize(moving, scale=scale)
        optimiser = torch.optim.Adam([parameter], rate)
        for _ in range(80):
            loss = mismatch(target, rw.grid_sample(source, grid(target.shape[2:]), grid_layout="first"))
            roughness = flow.diff(dim=2).abs().mean() + flow.diff(dim=3).abs().mean()
            optimiser.zero_grad()
            (loss + roughness).backward()
            optimiser.step()

    for scale in (1 / 16, 1 / 8, 1 / 4):
        descend(theta, scale, 0.0007 / scale)
    affine = grid(fixed.shape[2:]).detach()
    for scale in (1 / 8, 1 / 4, 1 / 2, 1):
        flow = rw.resize(flow.detach(), [round(length * scale / 4) for length in SIZE]).requires_grad_()
        descend(flow, scale, 0.0004 / scale)
    return affine, grid(fixed.shape[2:]).detach()


def picture(panels: dict[str, torch.Tensor]) -> Image.Image:
    height, width = SIZE
    sheet = Image.new("RGB", (3 * width, 2 * (height + CAPTION)), (32, 32, 36))
    for number, (title, image) in enumerate(panels.items()):
        left, top = number % 3 * width, number // 3 * (height + CAPTION)
        pixels = (image[0, :3].permute(1, 2, 0) * 255).round().clamp(0, 255).byte()
        sheet.paste(Image.fromarray(pixels.numpy()), (left, top + CAPTION))
        ImageDraw.Draw(sheet).text((left + 6, top + 5), title, "white", ImageFont.load_default(16))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=Path("build/registration.png"))
    output = parser.parse_args().output

    fixed, moving = photograph("motorcycle_left.png"), photograph("motorcycle_right.png")
    moving = torch.cat([moving, torch.ones(1, 1, *SIZE)], 1)
    moving = rw.warp(moving, [[0.86, 0.15, 5], [-0.15, 0.86, 48]], method="cubic")
    affine, final = (rw.grid_sample(moving, grid, grid_layout="first") for grid in register(fixed, moving))

    panels = {"Fixed": fixed, "Moving": moving, "Registered": final}
    for title, moved in {"before": moving, "after the matrix": affine, "after the flow": final}.items():
        caption = f"Difference {title}: {255 * mismatch(fixed, moved):.1f} levels"
        panels[caption] = 2 * (moved[:, :3] - fixed * moved[:, 3:]).abs()
        print(caption)
    output.parent.mkdir(parents=True, exist_ok=True)
    picture(panels).save(output)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
