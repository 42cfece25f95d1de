"""A compiled collapsed sampler for any model that `symbolic` can derive."""
