"""Enumeration, the derivation checker, sampler tests and convergence diagnostics."""

from sttm.model.lazy import lazy_names
from sttm.validation import corpora  # noqa: F401  Registers this model with the generic checker.

_MODULE_OF = {
    "CheckReport": ".findings",
    "Compatibility": ".compatibility",
    "Counterexample": ".comparison",
    "Diagnosis": ".verdict",
    "ExactPosterior": ".enumeration",
    "MeansReport": ".means",
    "SamplerReport": ".sequential",
    "SamplerUnderTest": ".sequential",
    "SweepAnalysis": ".sweeps",
    "UnsupportedModelError": ".sites",
    "analyse_sweep": ".sweeps",
    "assert_conditionals": ".checking",
    "check_against_enumeration": ".witnesses",
    "check_calibration": ".calibration",
    "check_compatibility": ".compatibility",
    "check_conditionals": ".checking",
    "check_joint": ".geweke",
    "compare_means": ".means",
    "draw_chains": ".witnesses",
    "exact_posterior": ".enumeration",
    "judge_draws": ".witnesses",
    "judge_means": ".means",
    "sttm_under_test": ".witnesses",
    "tiny_corpora": ".corpora",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
