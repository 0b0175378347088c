"""A seeded fuzzer over the public functions. A seed draws one set of options, then many shapes for it."""
