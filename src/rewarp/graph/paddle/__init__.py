"""Paddle inference models, with Paddle as their host."""
