"""Pictures of a fit. Those that hold users' words are SVG text, which shows in any script."""

from sttm.validation.convergence.libraries import prepare_matplotlib

prepare_matplotlib()
