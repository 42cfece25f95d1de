import os

# The tests compile thousands of tiny JAX programs, and run each for a moment.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
