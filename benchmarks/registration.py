"""Prints the peak memory of one step of an affine registration of two 160^3 volumes, each in a fresh process."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.nn import functional

import rewarp as rw
from benchmarks.families.gradients import matrices_of, thetas

MEBIBYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the units of ru_maxrss


def peak_after_step(library: str, side: int) -> float:
    shape, theta = [1, 1, side, side, side], thetas(1, 3)
    moving, fixed = torch.rand(shape), torch.rand(shape)
    if library == "rewarp":
        moved = rw.warp(moving, torch.tensor(matrices_of(theta, shape[2:]), requires_grad=True), inverse=True)
    else:
        grid = functional.affine_grid(torch.tensor(theta, requires_grad=True), shape, align_corners=False)
        moved = functional.grid_sample(moving, grid, align_corners=False)
    functional.mse_loss(moved, fixed).backward()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEBIBYTE


def growth(library: str) -> float:
    """Beyond a small first step, which loads and compiles all the code."""
    before = peak_after_step(library, 24)
    return peak_after_step(library, 160) - before


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in ("torch", "rewarp"):
            print(f"{name}: {pool.submit(growth, name).result():.0f} MiB, of which the two volumes are 31")
