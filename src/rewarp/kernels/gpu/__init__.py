"""The kernels for GPUs. They do the CPU's arithmetic in the CPU's order, so that integer results have the same bits.

A block of threads has a tile of the result (`tiles`), and a thread a few channels of a few pixels (`access`).
"""
