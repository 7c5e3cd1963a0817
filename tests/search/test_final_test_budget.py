import shop

import harness_search as hs


def test_the_test_fits_the_budget_where_calls_report_no_usage(server, in_tmp):
    small = server.model("small", lambda request: shop.small_model(request) | {"usage": None})
    found = hs.optimize(shop.task, model=small, budget_usd=0.4)
    assert found.spent_usd <= 0.4 and 0 < found.measurements["best"].cases < 30
    assert any("final test of only" in warning for warning in found.warnings)
