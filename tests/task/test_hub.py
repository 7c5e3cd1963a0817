from collections import Counter

import datasets
import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def load(cases):
    return load_cases(hs.Task("", cases))


def part(name, count=10):
    rows = {"input": [f"{name} {n}" for n in range(count)], "expected": [1] * count}
    labels = datasets.ClassLabel(names=["no", "yes"])
    return datasets.Dataset.from_dict(rows).cast_column("expected", labels)


def test_class_labels_become_their_names():
    assert {case.expected for case in load(part("a").with_format("numpy"))} == {"yes"}


@pytest.mark.parametrize(
    ("names", "becomes"),
    [
        (["train", "validation", "test"], "train:train validation:val test:test"),
        (["train", "test"], "train:train train:val test:test"),
        (["train", "dev"], "train:train train:val dev:test"),
        (["test"], "test:train test:val test:test"),
    ],
)
def test_a_data_sets_parts_fill_all_three_splits(names, becomes):
    cases = load(datasets.DatasetDict({name: part(name) for name in names}))
    assert {f"{case.input.split()[0]}:{case.split}" for case in cases} == set(becomes.split())


def test_unknown_parts_must_be_chosen():
    with pytest.raises(hs.BadInput, match=r"'easy', 'hard'; choose one with \?split"):
        load(datasets.DatasetDict(easy=part("a"), hard=part("b")))


def test_a_hub_address_names_config_split_and_columns(tmp_path, monkeypatch):
    folder = tmp_path / "owner" / "name"  # `datasets` looks for a folder before it asks the hub
    for config in ("en", "fr"):
        for split in ("train", "test"):
            data = part(f"{config}-{split}").rename_columns({"input": "text", "expected": "label"})
            data.to_parquet(folder / config / f"{split}.parquet")
    configs = "".join(f"- config_name: {name}\n  data_dir: {name}\n" for name in ("en", "fr"))
    (folder / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    monkeypatch.chdir(tmp_path)
    cases = load("hf://owner/name?config=fr&split=test[:6]&input=text&expected=label")
    assert Counter((case.input.split()[0], case.expected) for case in cases) == {
        ("fr-test", "yes"): 6
    }
    with pytest.raises(hs.BadInput, match=r"cannot load the data set owner/name.*de"):
        load("hf://owner/name?config=de")


def test_a_data_set_of_csv_files_is_not_retyped(tmp_path):
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "train.csv").write_text("id,input,expected\n007,a,NA\n008,b,1.10\n")
    assert {case.id: case.expected for case in load(folder)} == {"007": "NA", "008": "1.10"}
    (folder / "test.csv").write_text("id,input,expected\n009,,x\n")
    with pytest.raises(hs.BadInput, match=r"set/test.csv, row 2: `input` is empty"):
        load(folder)
