"""The names that a run gives its models and measurements. Journals store them."""

MODEL, BASELINE, FALLBACK = "model", "baseline", "fallback"
META, DIAGNOSIS = "meta-model", "diagnosis-model"
WITH_FALLBACK, FALLBACK_ALONE = "with fallback", "fallback alone"
