from harness_search.cli.time_left import TimeLeft
from harness_search.runs.progress import Progress


def test_each_measurement_is_timed_by_its_own_pace():
    left = TimeLeft(0)
    assert left.words(Progress("small", total=100), 50) == "0 of 100"
    assert left.words(Progress("small", done=1, total=100), 51) == "1 of 100"
    assert left.words(Progress("small", done=10, total=100), 70) == "10 of 100, about 3 min left"
    left.words(Progress("large", total=100), 300)
    assert left.words(Progress("large", done=50, total=100), 310) == "50 of 100, about 10 s left"


def test_a_resumed_search_is_timed_to_its_nearest_limit_by_what_this_command_has_done():
    left, limits = TimeLeft(0), {"max_rollouts": 1000, "budget_usd": 10}
    assert left.words(Progress(rollouts=500, spent_usd=5, **limits), 0) == "0 s so far"
    later = Progress(rollouts=510, spent_usd=6, **limits)
    assert left.words(later, 60) == "60 s so far, limit in about 4 min"


def test_a_search_with_no_limit_promises_no_end():
    left = TimeLeft(0)
    left.words(Progress(rollouts=1), 0)
    assert left.words(Progress(rollouts=900), 7200) == "2.0 h so far"
