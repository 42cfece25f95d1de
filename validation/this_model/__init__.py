"""The generic checks, applied to this project's model and kernels."""
