"""`racing` with many workers and a meta-model."""

import threading
from contextlib import suppress

import pytest
import wide_search
from scripted import Server, error

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with Server() as server:
        return wide_search.search(server, run_dir=tmp_path_factory.mktemp("wide")), server.requests


def test_it_keeps_one_edit_for_each_fault(unbroken):
    found, _ = unbroken
    assert (found["accuracy"], len(found["best"].rules)) == (1, wide_search.FAULTS)


def test_it_resumes_to_the_same_result_wherever_it_stopped(server, unbroken):
    expected, requests = unbroken

    def stopping(script):
        return lambda request: error(401) if len(server.requests) > limit else script(request)

    models = [
        server.model(name, stopping(getattr(wide_search, name))) for name in ("small", "meta")
    ]
    for limit in range(36, len(requests), 45):
        with pytest.raises(hs.Outage):
            wide_search.search(server, *models, run_dir="run")
        server.requests[limit:] = []
    assert wide_search.search(server, run_dir="run", workers=3) == expected


@pytest.mark.parametrize("price", [(1, 2), (0, 0)], ids=["paid", "free"])
def test_after_the_miner_and_its_first_edit_a_meta_model_is_asked_for_several(server, price):
    together = threading.Barrier(2, timeout=10)

    def meta(request):
        if server.sent_to("meta").index(request) in (1, 2):
            with suppress(threading.BrokenBarrierError):
                together.wait()
        return wide_search.meta(request)

    meta_model = server.model("meta", meta, price=price)
    wide_search.search(server, meta_model=meta_model, proposer=None, only="rules")
    assert len(server.sent_to("meta")) > 2 and not together.broken


def test_the_meta_model_does_not_build_on_what_the_miner_tried_in_vain(server):
    news = []
    found = wide_search.search(
        server, proposer=None, embedding_model="none", on_progress=lambda now: news.append(now.news)
    )
    assert any("worked examples" in line for line in filter(None, news))
    assert found["accuracy"] == 1 and not found["best"].examples
