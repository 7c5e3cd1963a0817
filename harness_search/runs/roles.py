"""The names that a run gives its models and measurements. Journals store them."""

MODEL, BASELINE, FALLBACK, TEACHER = "model", "baseline", "fallback", "teacher"
META, DIAGNOSIS, JUDGE = "meta-model", "diagnosis-model", "judge"
WITH_FALLBACK, FALLBACK_ALONE = "with fallback", "fallback alone"
