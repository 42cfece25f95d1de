"""Enumeration, the derivation checker, sampler tests and convergence diagnostics."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "Diagnosis": ".verdict",
    "SamplerUnderTest": ".subject",
    "UnsupportedModelError": ".sites",
    "check_against_enumeration": ".witnesses",
    "check_calibration": ".calibration",
    "check_joint": ".geweke",
    "compare_means": ".means",
    "draw_chains": ".witnesses",
    "exact_posterior": ".enumeration",
    "judge_draws": ".witnesses",
    "judge_means": ".means",
    "sttm_under_test": ".subject",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
