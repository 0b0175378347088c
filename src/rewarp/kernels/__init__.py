"""Loop structures: the tiles, strips and rings that run a problem on a CPU."""
