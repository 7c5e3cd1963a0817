"""Each guide's commands and files are read from its page, and run in order. Models are scripted."""

import io
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import shop
import test_examples as agents
from deploy.serving import serving
from scripted import call, finish, last, text_of, tool_names
from search import test_extension as labels

import harness_search as hs
from harness_search.cli import main
from harness_search.experiments.plan import read_plan

pytestmark = pytest.mark.usefixtures("in_tmp")

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
LOCAL = [f"local/HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "1.7B")]
RULE = "Look the order up first."


def commands(guide):
    """Yields each command's words. A block that begins with a file's name is written there."""
    page = (GUIDES / f"{guide}.md").read_text()
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", page):
        if language == "sh":
            yield from (shlex.split(line, comments=True) for line in text.splitlines())
        elif language != "csv":
            file = Path(re.match(r"# (\S+)\n", text)[1])
            file.write_text(text)
            if file.suffix == ".py" and not file.parent.name:
                yield ["python", file.name]


@pytest.fixture
def script(server):
    def point_at(scripts, file="models.toml"):
        """Replaces the file's models, which must be valid, with scripted ones."""
        if Path(file).exists():
            for entry in tomllib.loads(Path(file).read_text()).values():
                hs.Model(**entry)
        entry = '["{}"]\nname = "{}"\nbase_url = "{}"\nprice = {}\n'
        prices = {"small": [1, 2], "frontier": [10, 20]}
        with Path(file).open("w") as models:
            for name, respond in scripts.items():
                server.model(served := Path(name).name, respond)
                models.write(entry.format(name, served, server.url, prices.get(name, [0, 0])))

    return point_at


@pytest.fixture
def cli(capfd, caplog):
    def run(words):
        """Returns the output, and the words of the first command that it suggests."""
        assert words[0] == "harness-search"
        status, (out, err) = main(words[1:]), capfd.readouterr()
        assert status == 0, out + err
        if words[1] in ("experiment", "run"):  # tests have no embedding model to download
            assert not re.search(r"warning: (?!the search has no embedding)", err + caplog.text)
        suggested = re.search(r"(?m)^To .*:\n  (.*)", err)
        return out, suggested and shlex.split(suggested[1])

    return run


def test_move_an_agent(script, cli, server, monkeypatch, capfd, caplog):
    def talk(client, customers):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.replace(":8000", f":{client.base_url.port}"))
        monkeypatch.setattr("sys.stdin", io.StringIO(customers))
        runpy.run_path(str(agents.EXAMPLES / "anthropic/agent.py"))
        return capfd.readouterr().out.splitlines()

    record, *exports, check, search, report, proxy = commands("move-an-agent")
    script({"small": agents.small, "frontier": agents.frontier})
    variables = dict(word.split("=") for words in exports for word in words[1:])
    with serving(*record[2:], verb=record[1]) as client:
        conversations = (agents.EXAMPLES / "customers.txt").read_text().split("\n\n")
        talk(client, "\n\n".join(conversations[:16]))

    assert cli(check)[1] == search[:5]
    out, suggested = cli(search)
    assert "Improved" in out and suggested == report
    assert "Not enough cases" in cli(report)[0] and Path("report.html").exists()

    server.requests.clear()
    with serving(*proxy[2:], verb=proxy[1]) as client:
        said = capfd.readouterr().err + caplog.text
        assert said.startswith("frontier takes over when the small model gives no answer")
        assert said.endswith("Ctrl-C stops it.\n") and len(said.splitlines()) == 2
        assert talk(client, "Is A199 on its way?\n") == ["Order A199 is packed."]
    assert {request["model"] for request in server.requests} == {"small"}


def help_desk(request):
    if "submit_edit" in tool_names(request):
        return shop.submit({"op": "change_rules", "add": [RULE]})
    if request["messages"][-1]["role"] != "tool":
        return call("find_order", order_id=re.search(r"[AB]\d{3}", last(request))[0])
    if days := re.search(r"(\d+) days", last(request)):
        return finish("refund" if int(days[1]) <= 30 else "decline")
    return finish("wait" if "transit" in last(request) else "cancel")


def guesses_unless_told(request):
    return help_desk(request) if RULE in text_of(request) else finish("refund")


def test_search_a_workflow(script, cli):
    guide = commands("search-a-workflow")
    _, suggested = cli(next(guide))
    script({"small": guesses_unless_told, "frontier": help_desk}, "mine/models.toml")
    said, page = {}, (GUIDES / "search-a-workflow.md").read_text()
    for words in guide:
        if words[1] != "run":  # each is what the one before it suggested, with more flags
            assert words[: len(suggested)] == suggested
        said[words[1]], suggested = cli(words)
        if words[1] == "check":  # the guide explains its one warning
            (warning,) = re.findall(r"warning: (.*); add cases|warning: ", said["check"])
            assert warning and warning in " ".join(page.split())
    assert "Improved" in said["search"] and "100.0%, against 100.0%" in said["report"]
    assert said["run"] == "wait\n" and suggested[1:3] == ["serve", "mine"]


def test_reproduce_the_paper(script, cli, monkeypatch):
    def shortened(path):
        """Of rq1-small's four tasks, the two that are quickest to search."""
        plan = read_plan(path)
        return plan.model_copy(update={"tasks": plan.tasks[1:3]}) if "small" in path.stem else plan

    def frontier(request):
        is_meta = "submit_edit" in tool_names(request)
        return shop.submit({"op": "change_rules", "add": [RULE]}) if is_meta else finish()

    monkeypatch.setattr("harness_search.experiments.read_plan", shortened)
    scripts = dict.fromkeys([*LOCAL, "small"], lambda _: finish()) | {"frontier": frontier}
    titles = (f"Paper {n},{('biology', 'physics')[n % 2]}\n" for n in range(100))
    Path("papers.csv").write_text("Title,Field\n" + "".join(titles))
    for words in commands("reproduce-the-paper"):
        script(scripts)
        out, suggested = cli(words)
        assert words[2] != "mine.toml" or "needs at least" not in out
    assert len(hs.report("runs/rq1-small").decisions) == 2
    assert [one.baseline.cases >= 46 for one in hs.report("runs/mine").decisions] == [True] * 2
    assert Path("small.html").exists() and Path("report.html").exists()
    assert "Estimated cost: $4,4" in out and suggested[1:4] == ["experiment", "rq1", "--budget-usd"]


def test_write_a_proposer_or_a_strategy(script, server, cli, capfd):
    script({"small": labels.small})
    rows = [labels.ROWS[0], *(row.values() for row in labels.ROWS)]
    Path("cases.csv").write_text("\n".join(map(",".join, rows)))
    for words in commands("write-a-proposer-or-strategy"):
        if words[0] == "python":
            runpy.run_path(words[1])
            printed, paid = capfd.readouterr().out, len(server.requests)
            runpy.run_path(words[1])  # a resume
            assert printed.startswith("0.0 1.0") and capfd.readouterr().out == printed
            assert len(server.requests) == paid > 0
        else:
            assert "scores 100.0%" in cli(words)[0]
    assert Path("proposer.html").exists() and Path("strategy.html").exists()
