"""Gradients, transforms and tracing for PyTorch. This is imported only when a tensor arrives that needs them.

Every step is an `Operation` whose gradient is made of other operations and PyTorch's own. Higher derivatives and
forward mode then follow from that one rule.
"""

from rewarp.autograd.entry import run
from rewarp.autograd.matrices import numbered, numbers_of, rotation, to_source

__all__ = ["numbered", "numbers_of", "rotation", "run", "to_source"]
