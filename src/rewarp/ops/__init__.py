"""The public functions: check the arguments, state the problem, cache its plan and run it."""
