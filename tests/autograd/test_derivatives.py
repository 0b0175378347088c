"""Derivatives of the first and second order, in both directions, agree with differences of the forward pass."""

import pytest
import torch

from tests.autograd.cases import CASES, draw

each_case = pytest.mark.parametrize("name", CASES)


@each_case
def test_first_derivatives(rng, name):
    assert torch.autograd.gradcheck(*draw(rng, name), check_forward_ad=True, atol=1e-7, rtol=1e-5)


@each_case
def test_second_derivatives(rng, name):
    torch.manual_seed(0)
    assert torch.autograd.gradgradcheck(*draw(rng, name), check_fwd_over_rev=True, fast_mode=True, atol=1e-7, rtol=1e-5)
