"""What the compiled kernels share: the chain, its count tables, and its place under MCMC."""
