import pytest

import harness_search as hs
from harness_search.api.task_check import check_task
from harness_search.models.model import resolve_model
from harness_search.starter import write_starter


def test_the_starter_is_a_sound_task_with_two_models(tmp_path):
    folder = tmp_path / "new" / "desk"
    assert set(write_starter(folder)) == set(folder.iterdir())
    report = check_task(hs.load_task(folder))
    assert (report.ok, report.cases, report.idle_score, report.reference_score) == (True, 40, 0, 1)
    assert resolve_model("small", folder=folder).name.startswith("local/")
    assert resolve_model("frontier", folder=folder).api_key_env == "ANTHROPIC_API_KEY"


def test_nothing_is_written_if_a_file_exists(tmp_path):
    mine = tmp_path / "cases.csv"
    mine.write_text("mine")
    with pytest.raises(hs.BadInput, match=r"cases\.csv exists"):
        write_starter(tmp_path)
    with pytest.raises(hs.BadInput, match="cannot write"):
        write_starter(mine)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
