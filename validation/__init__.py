"""Enumeration, the derivation checker, sampler tests and convergence diagnostics."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "Diagnosis": ".verdict",
    "SamplerUnderTest": ".subject",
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
    "sttm_under_test": ".subject",
    "tiny_corpora": ".cases",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
