"""The default sampler's moves with z summed out: whole paths of states, and glides of topics."""
