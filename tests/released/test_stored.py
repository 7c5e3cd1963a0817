"""What the release stored opens whole. `record.py` made the files, and `seen.json` from them."""

import json
import shutil
from pathlib import Path

import pytest
from deploy.serving import answer, ask, serving
from released import help_desk
from released.commands import EVERY_PART, LISTINGS, REGISTRY, RUNS, repeat, run
from scripted import tool_names

import harness_search as hs
from harness_search.runs.journal import Journal

STORED = Path(__file__).with_name("stored")
SEEN = json.loads((STORED / "seen.json").read_text())


@pytest.fixture(autouse=True)
def stored(server, in_tmp):
    shutil.copytree(STORED, in_tmp, dirs_exist_ok=True)
    help_desk.connect(server, in_tmp)


def as_before(now, before):
    """`now`, without the keys that have been added since, and with no difference in rounding."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: as_before(now[key], before[key]) for key in before if key in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return [*map(as_before, now, before)]
    return before if isinstance(before, float) and now == pytest.approx(before) else now


def assert_same(now, before):
    now = json.loads(json.dumps(now).replace(f"{Path.cwd()}/", ""))
    assert as_before(now, before) == before


def test_harnesses_load_and_save_with_the_same_hash():
    for folder, known in SEEN["hashes"].items():
        hs.Harness.load(folder).save("copy")
        assert hs.Harness.load(folder).hash == hs.Harness.load("copy").hash == known


def test_a_harness_with_every_part_sends_the_same_requests(server):
    assert run(EVERY_PART)["answer"] == SEEN["answer"]
    assert [*map(help_desk.without_ids, server.requests)] == SEEN["requests"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_reported_with_the_same_figures(name):
    now, before = run(f"report runs/{name}"), SEEN["reports"][name]
    for key in ("verdict", "rollouts", "measurements", "averages"):
        assert_same(now[key], before[key])


def test_the_page_has_a_searchs_edit():
    hs.report("runs/search", html="report.html")
    assert "State two rules" in Path("report.html").read_text()


@pytest.mark.parametrize("name", SEEN["results"])
def test_a_finished_run_is_repeated_for_nothing_with_the_same_result(server, name):
    now, before = repeat(name), SEEN["results"][name]
    if name == "experiment":  # the release gave no estimate, and no warning of too few cases
        now["estimate_usd"], claims = None, now["tables"][0]
        claims["note"] = claims["note"].partition(" A harness that only matches")[0]
    assert_same(now, before)
    assert not server.requests


def test_a_search_that_goes_on_with_more_money_does_not_pay_for_its_edit_again(server):
    now = run(f"{RUNS['search']} --run-dir runs/search --budget-usd 60")
    assert hs.Harness.load(now["best"]).rules == (help_desk.DECLINE, help_desk.WAIT)
    assert not any("submit_edit" in tool_names(one) for one in server.requests)


def test_a_stopped_run_pays_only_for_the_steps_that_it_lacks(server):
    assert repeat("stopped")["cases"] == 4
    assert len(server.requests) == 4 * 2 - 3


def test_a_search_that_waits_for_an_edit_takes_one(server):
    workspace = Path("runs/external/external")
    with Journal.reading(workspace.parent) as journal:
        before = journal.all_graded()
    assert "waiting for edit 1" in repeat("external", status=1)["error"]
    with Journal.reading(workspace.parent) as journal:
        new = [one for key, one in journal.all_graded().items() if key not in before]
    # Today's strategy may ask for other rollouts, but no stored one is paid for again.
    assert len(new) < len(before) and len(server.requests) == sum(one.usage.calls for one in new)
    server.requests.clear()
    assert "waiting for edit 1" in repeat("external", status=1)["error"]
    assert (
        "delivered"
        in run(f"""try {workspace} call all find_order '{{"order_id": "A104"}}'""")["text"]
    )
    assert not server.requests
    rules = (help_desk.DECLINE, help_desk.WAIT)
    hs.Harness(rules=rules).save(workspace / "harness")
    form = "summary: Rules\nfailure_class: knowledge\nprediction: Better\nno_more_edits: true\n"
    (workspace / "edit.yaml").write_text(form)
    assert hs.Harness.load(repeat("external")["best"]).rules == rules


def test_a_fitted_threshold_sends_on_the_unsure_cases_alone():
    command = "run mine 'Repay {}.' --harness fitted --model small --fallback frontier"
    done = [run(command.format(order)) for order in ("A101", "A104")]
    assert [(one["answer"], one["handover"]) for one in done] == [
        ("cancel", None),
        ("decline", "unsure"),
    ]


def test_a_registry_lists_what_it_held():
    for words in LISTINGS:
        assert_same(run(f"registry {words} {REGISTRY}"), SEEN["registry"][words])


def test_a_registry_serves_and_its_versions_are_approved_and_rolled_back(server):
    def act(words, status=0):
        return run(f"registry {words} {REGISTRY} --user olga", status)

    def decisions():
        return [answer(ask(client, f"Repay {order}.")) for order in ("A104", "A103")]

    with serving("mine", "--model", "small", *REGISTRY.split(), "--log") as client:
        assert decisions() == ["decline", "refund"]
        act("set --model small")  # the scripted server has another port each time
        assert "run `registry gate 3`" in act("approve 3", status=1)["error"]
        assert act("gate 3")["passed"] and act("approve 3")["live"] == 3
        assert decisions() == ["decline", "wait"]
        assert [act("rollback")["live"] for _ in range(2)] == [2, 1]
        assert decisions() == ["refund", "refund"]


def test_the_files_name_no_folder_of_the_machine_that_made_them():
    for file in filter(Path.is_file, STORED.rglob("*")):
        assert not any(root in file.read_bytes() for root in (b"/tmp/", b"/home/", b"/root/")), file
