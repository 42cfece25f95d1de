"""The default sampler's move, which draws whole paths of states."""
