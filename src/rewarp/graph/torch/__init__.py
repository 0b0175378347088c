"""The `torch.compile` backend, with Inductor as its host."""
