"""Times rewarp against its fastest peers. Run `python -m benchmarks --help`."""
