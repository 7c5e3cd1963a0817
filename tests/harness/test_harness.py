import pytest
import shop
from hypothesis import given, settings
from hypothesis import strategies as st

import harness_search as hs
from harness_search.harness.edit import Edit, apply_all

words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(str.strip)
words = words.filter(lambda text: text == text.strip() and not text.startswith("\ufeff"))
names = st.sampled_from(["a", "b", "no", "007"])
some_names = st.lists(names, min_size=1, max_size=2)


def op(name, /, **fields):
    return st.fixed_dictionaries({"op": st.just(name), **fields})


def maybe(**fields):
    return st.none() | st.fixed_dictionaries(fields)


operations = st.one_of(
    op("set_prompt", text=words),
    op("change_rules", add=st.lists(words, max_size=2), remove=st.lists(words, max_size=1)),
    op("set_plan", steps=st.lists(words, max_size=2)),
    op(
        "set_examples",
        examples=st.lists(st.fixed_dictionaries({"input": words}), max_size=2),
        keep=st.booleans(),
    ),
    op("set_skill", name=names, skill=maybe(text=words)),
    op("filter_tools", allow=st.none() | st.lists(names, max_size=2)),
    op("describe_tool", tool=names, description=st.none() | words),
    op(
        "set_hook",
        name=names,
        hook=maybe(kind=st.sampled_from(["no_repeat", "stop_after"]), tools=some_names),
    ),
    op("set_subagent", name=names, subagent=maybe(description=words, prompt=words)),
    op("set_decoding", decoding=st.fixed_dictionaries({"temperature": st.floats(0, 2)})),
)


def edit_of(operations):
    return Edit(summary="s", failure_class="planning", prediction="p", operations=operations)


edits = st.lists(operations, min_size=1, max_size=3).map(edit_of)


@settings(max_examples=60)
@given(st.lists(edits, max_size=4))
def test_any_edits_give_a_harness_that_survives_saving(tmp_path_factory, history):
    folder = tmp_path_factory.getbasetemp() / "harness"  # reused, so stale files would show
    harness = apply_all(hs.Harness(), history)
    harness.save(folder)
    loaded = hs.Harness.load(folder)
    assert (loaded, loaded.hash) == (harness, harness.hash)


@settings(max_examples=60)
@given(st.lists(edits, max_size=3), edits)
def test_an_edit_is_undone_by_leaving_it_out_and_the_hash_follows_the_content(history, edit):
    before = apply_all(hs.Harness(), history)
    hash_before = before.hash
    after = edit.apply(before)
    assert apply_all(hs.Harness(), history).hash == before.hash == hash_before
    assert (after.hash == hash_before) == (after == before) == (after.diff(before) == "")
    assert Edit.model_validate_json(edit.model_dump_json()).apply(before) == after


def test_edits_of_different_parts_commute():
    rule = edit_of([{"op": "change_rules", "add": ["Be brief."]}])
    hooks = [edit_of([{"op": "set_hook", "name": n, "hook": {"kind": "no_repeat"}}]) for n in "ab"]
    assert (
        apply_all(hs.Harness(), [rule, *hooks]).hash
        == apply_all(hs.Harness(), [*hooks[::-1], rule]).hash
    )


def test_a_version_1_folder_opens(tmp_path):
    (tmp_path / "skills").mkdir()
    (tmp_path / "harness.yaml").write_text("version: '1'\nhooks:\n  once: {kind: no_repeat}\n")
    (tmp_path / "prompt.md").write_text("Help.\n")
    (tmp_path / "skills/tax.md").write_text("Add VAT.\n")
    expected = {"prompt": "Help.", "skills": {"tax": {"text": "Add VAT."}}}
    assert hs.Harness.load(tmp_path).content() == expected | {
        "hooks": {"once": {"kind": "no_repeat"}}
    }


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("rules: [a]", "has no version"),
        ("version: 3", "upgrade harness-search"),
        ("version: 1\nruls: [a]", "ruls"),
        ("version: 1\nrules: [a", "YAML"),
        ("version: 1\nrules: [a]\nrules: [b]", "line 3 repeats the key 'rules'"),
        ("version: 1\nrules: be brief", "should be a list"),
        ("version: 1\ndecoding: {answer_choices: [yes, no]}", "put it in quotes"),
        ("version: 1\nrules: &a [x]\nplan: *a", "aliases"),
        ("version: 1\nrules: !!python/object/apply:os.getpid []", "YAML"),
        ("version: 1\nhooks: {h: {kind: stop_check, pattern: '('}}", "regular expression"),
        ("version: 1\ndecoding: {answer_schema: {type: 3}}", "JSON schema"),
        ("version: 1\nskills: {../x: {text: y}}", "skills"),
        ("version: 1\nplan: " + "[" * 5000, "YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_harness_gets_one_line_that_names_the_fault(tmp_path, text, named):
    (tmp_path / "harness.yaml").write_text(text)
    with pytest.raises(hs.BadInput, match=named) as error:
        hs.Harness.load(tmp_path)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", ["hook/unit.py", "Tool/a.py", "prompt.txt", "skills/tax.txt"])
def test_a_misnamed_part_is_refused_and_not_left_out(tmp_path, name):
    hs.Harness().save(tmp_path)
    (tmp_path / "README.md").write_text("Notes.")
    assert hs.Harness.load(tmp_path) == hs.Harness()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("text")
    with pytest.raises(hs.BadInput, match="would not be read"):
        hs.Harness.load(tmp_path)


def test_a_harness_cannot_link_to_a_file_outside_it(tmp_path):
    (tmp_path / "secret").write_text("key")
    hs.Harness().save(tmp_path / "h")
    (tmp_path / "h/prompt.md").symlink_to(tmp_path / "secret")
    with pytest.raises(hs.BadInput, match="outside the harness"):
        hs.Harness.load(tmp_path / "h")


def test_saving_never_overwrites_other_files(tmp_path):
    (tmp_path / "prompt.md").write_text("mine")
    with pytest.raises(hs.BadInput, match="not a harness"):
        hs.Harness(prompt="x").save(tmp_path)
    assert (tmp_path / "prompt.md").read_text() == "mine"


def test_a_guard_on_a_misspelt_argument_is_refused():
    hook = {"kind": "check_argument", "tool": "find_order", "argument": "order", "grounded": True}
    with pytest.raises(hs.BadInput, match="choose from: order_id"):
        hs.Harness(hooks={"guard": hook}).check_tools(shop.task.specs)


def test_saving_over_a_harness_keeps_what_was_there(tmp_path):
    hs.Harness(prompt="Mine.", skills={"draft": {"text": "My notes."}}).save(tmp_path)
    found = hs.Harness(rules=["Be brief."])
    found.save(tmp_path)
    found.save(tmp_path)
    (kept,) = (tmp_path / ".earlier").iterdir()
    assert hs.Harness.load(tmp_path) == found
    assert hs.Harness.load(kept).skills["draft"].text == "My notes."
