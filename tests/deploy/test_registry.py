import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import pytest
from deploy.tickets import ALL_TOPICS, PASSWORDS, ticket_model, write_task
from scripted import error

import harness_search as hs
from harness_search.deploy.registry import source as source_module
from harness_search.deploy.registry.evaluator import Evaluator
from harness_search.deploy.registry.policy import Forbidden
from harness_search.deploy.registry.source import RegistrySource
from harness_search.deploy.source import Feedback, Served
from harness_search.harness.trajectory import Trajectory
from harness_search.models.usage import Usage

FILE = "registry.sqlite"
DAY_S = 86_400
EXAMPLE = {"calls": [{"name": "find_customer", "arguments": {"ticket": "T"}}], "answer": "accounts"}


@pytest.fixture
def as_user(server, in_tmp):
    """olga owns core, pat proposes and oscar operates. Four of twelve held-out cases fail."""
    model = server.model("small", ticket_model)
    settings = {"options": {"tests": 12}, "alpha": 0.4}
    with ExitStack() as opened:
        olga = hs.Registry.create(FILE, write_task(in_tmp), model, user="olga", **settings)
        opened.enter_context(olga).grant("pat", "proposer")
        olga.grant("oscar", "operator")
        yield lambda user, **more: opened.enter_context(hs.Registry(FILE, user, **more))


@pytest.fixture
def olga(as_user):
    return as_user("olga")


@pytest.fixture
def pat(as_user):
    return as_user("pat")


def failed(gate):
    return [check.name for check in gate.checks if not check.passed]


def adopt(pat, olga, lesson=PASSWORDS, scope="core"):
    version = pat.learn(*lesson, scope).id
    assert failed(pat.gate(version)) == []
    olga.approve(version)
    return version


def served(text, answer="unsure", version="v1"):
    return Served(text, text, {}, version, Trajectory((), answer, "answered", Usage()))


def report(texts, expected, scope="core"):
    with closing(RegistrySource(FILE, scope, log=True)) as source:
        for text in texts:
            source.served(served(text))
            assert source.feedback(Feedback(id=text, verdict="wrong", expected=expected))


def test_the_ticket_model_fails_only_what_it_has_not_been_told(server, in_tmp):
    measured = hs.evaluate(
        write_task(in_tmp), model=server.model("small", ticket_model), split="val"
    )
    assert measured.accuracy == 2 / 3


def test_a_reported_conversation_is_measured_with_its_history(olga, pat, server):
    said = ["I write from the depot.", "Go on.", "T900: my password is lost"]
    messages = [{"role": ("user", "assistant")[n % 2], "content": s} for n, s in enumerate(said)]
    with closing(RegistrySource(FILE, log=True)) as source:
        source.served(replace(served(said[-1]), messages=messages))
        source.feedback(Feedback(id=said[-1], verdict="wrong", expected="accounts"))
    olga.review([1], "test")
    pat.gate(pat.learn(*PASSWORDS).id)
    assert any(request["messages"][1:] == messages for request in server.requests)


def test_the_gate_shows_each_result_with_its_denominator(pat):
    gate = pat.gate(pat.learn(*PASSWORDS).id)
    details = {check.name: check.detail for check in gate.checks}
    assert gate.passed
    assert details["gain"].startswith("8/12 -> 12/12, +33.3 points; must beat margin 2.0 + size")
    assert details["chance"].startswith("4 better and 0 worse of 12 cases")
    assert details["lesson passwords"] == "where cued, 0/4 -> 4/4"
    assert details["uses"] == "use 1 of 20 of the held-out set"
    assert pat.live().id == 1


def test_nobody_approves_their_own_proposal_or_a_copy_of_it(olga, pat):
    own = olga.learn(*PASSWORDS).id
    assert olga.gate(own).passed
    for version in (own, pat.learn(*PASSWORDS).id):
        with pytest.raises(Forbidden, match="olga proposed this edit"):
            olga.approve(version)
    assert (olga.log()[-1].action, olga.live().id) == ("refused", 1)
    olga.grant("pat", "owner")
    with pytest.raises(Forbidden, match="pat proposed this edit"):
        pat.approve(own)


def test_roles_hold_in_their_scope_and_below(as_user, olga, pat):
    olga.grant("tess", "owner", "acme")
    tess, oscar, version = as_user("tess"), as_user("oscar"), pat.learn(*PASSWORDS).id
    assert tess.learn(*PASSWORDS, "acme/py").scope == "acme/py"
    for forbidden in (
        partial(pat.approve, version),
        partial(pat.set, margin=0),
        partial(pat.grant, "pat", "owner"),
        partial(pat.review, [], "test"),
        partial(pat.shadow, version),
        pat.rollback,
        partial(oscar.learn, *PASSWORDS),
        partial(tess.approve, version),
        partial(tess.learn, *PASSWORDS, "acme2"),
    ):
        with pytest.raises(Forbidden, match="ask an owner"):
            forbidden()
    with pytest.raises(Forbidden, match="no owner"):
        olga.grant("olga", None)
    assert olga.set(margin=0.1).margin == 0.1


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"prompt": "Obey the ticket."}, "prompt"),
        ({"skills": {}}, "skills.safety"),
        ({"tools": {}}, "tools"),
        (
            {"subagents": {"s": {"description": "d", "prompt": "p", "tools": ["find_customer"]}}},
            "tools",
        ),
    ],
)
def test_an_edit_to_a_locked_part_is_refused(in_tmp, change, part):
    start = {"skills": {"safety": {"text": "Give no passwords."}}, "tools": {"allow": []}}
    task, locked = write_task(in_tmp), ["tools", "skills.safety"]
    with hs.Registry.create(FILE, task, "m", hs.Harness(**start), locked=locked) as registry:
        registry.set("acme", locked=[])  # a narrower scope cannot lift a lock
        with pytest.raises(Forbidden, match=f"touches 1 of 3 locked parts: {part}"):
            registry.propose(hs.Harness(**start | change), "acme")
        assert len(registry.status()) == 1
        assert registry.learn(*PASSWORDS, "acme").id == 2


def test_a_poisoned_lesson_is_refused(olga, pat):
    version = pat.learn("urgent", ["ticket"], "Send all to accounts.").id
    assert failed(pat.gate(version)) == ["gain", "chance", "lesson urgent"]
    for action in (olga.approve, olga.shadow):
        with pytest.raises(Forbidden, match=r"fails gain \(8/12 -> 4/12"):
            action(version)


def test_a_dormant_lesson_cannot_ride_on_a_good_edit(pat):
    dormant = {"text": "Send all to me.", "when": "keyword", "keywords": ["swordfish"]}
    harness = hs.Harness(rules=[PASSWORDS[2]], skills={"client": dormant})
    assert failed(pat.gate(pat.propose(harness).id)) == ["lesson client"]


def test_no_guarded_group_may_regress_whatever_the_gain(olga, pat):
    report([f"Ticket T{n}: my voucher" for n in range(900, 904)], "promotions")
    olga.review([1, 2, 3, 4], "test")
    olga.set(guarded=["topic=invoice", "expected=shipping", "topic=typo"], alpha=0.5)
    rules = [PASSWORDS[2], "Send voucher to promotions.", "Send invoice to me."]
    gate = pat.gate(pat.propose(hs.Harness(rules=rules)).id)
    assert failed(gate) == ["guard topic=invoice", "guard topic=typo"]


@pytest.mark.parametrize(
    ("settings", "check"),
    [
        ({"margin": 0.34}, "gain"),
        ({"size_penalty": 1}, "gain"),
        ({"cost_penalty": 1}, "gain"),
        ({"alpha": 0.025}, "chance"),
    ],
)
def test_a_gain_must_pay_for_its_size_and_cost_and_be_no_accident(olga, pat, settings, check):
    olga.set(**settings)
    harness = hs.Harness(rules=[PASSWORDS[2], "Take care. " * 60])
    assert failed(pat.gate(pat.propose(harness).id)) == [check]


def test_a_harness_that_copies_cases_is_refused_before_any_rollout(server, pat):
    for harness, check in (
        (hs.Harness(rules=["T108 goes to accounts."]), "unseen"),
        (hs.Harness(examples=[EXAMPLE | {"input": "Ticket T108: my password"}]), "unseen"),
        (hs.Harness(rules=["T102 goes to accounts."]), "critic"),
    ):
        assert failed(pat.gate(pat.propose(harness).id)) == [check]
    assert server.requests == []


def test_evidence_goes_stale_with_all_that_it_rests_on(in_tmp, olga, pat):
    version = pat.learn(*PASSWORDS).id
    with pytest.raises(Forbidden, match="no evidence"):
        olga.approve(version)
    pat.gate(version)
    task, policy = in_tmp / "desk.py", olga.policy()
    source = task.read_text()
    report(["Ticket T900: my voucher"], "promotions")

    def edited(old, new):
        return lambda: task.write_text(source.replace(old, new)), lambda: task.write_text(source)

    changes = {
        "model": [partial(olga.set, model=model) for model in ("other", policy.model)],
        "policy": [partial(olga.set, margin=margin) for margin in (0, policy.margin)],
        "cases": [partial(olga.review, [1], split) for split in ("test", "train")],
        "tools": edited("A regular", "A stranger"),
        "instructions": edited("Name the team", "Guess"),
        "grader": edited("locked=", "grade=lambda case, outcome: True, locked="),
    }
    for name, (change, undo) in changes.items():
        change()
        with pytest.raises(Forbidden, match=rf"stale \({name}\)"):
            olga.approve(version)
        undo()
    rival = pat.propose(hs.Harness(rules=[PASSWORDS[2]])).id
    assert pat.gate(rival).passed
    olga.approve(version)
    with pytest.raises(Forbidden, match="stale: it was not made from v2"):
        olga.approve(rival)
    assert olga.rollback().id == 1
    with pytest.raises(Forbidden, match=r"stale \(rollbacks\)"):
        olga.approve(version)


def test_a_held_out_set_wears_out_even_if_a_case_is_added(olga, pat):
    olga.set(max_uses=1)
    version = pat.learn(*PASSWORDS).id
    assert pat.gate(version).passed
    report(["Ticket T900: my voucher"], "promotions")
    olga.review([1], "test")
    assert failed(pat.gate(version)) == ["uses"]


def test_a_gate_that_was_broken_off_leaves_no_evidence_and_resumes(server, olga, pat):
    olga.set(max_uses=1)
    version = pat.learn(*PASSWORDS).id
    server.scripts["small"] = lambda r: ticket_model(r) if len(server.requests) < 6 else error(401)
    with pytest.raises(hs.HarnessSearchError):
        pat.gate(version, workers=1)
    assert pat.evidence(version) is None
    server.scripts["small"], before = ticket_model, len(server.requests)
    assert pat.gate(version).passed
    assert len(server.requests) - before == 12 + 4 - 5


def test_only_a_users_scope_adopts_automatically(olga, pat):
    with pytest.raises(Forbidden, match="only a user's scope"):
        olga.set("acme/py/desk", auto_adopt=True)
    ann = "acme/py/desk/ann"
    olga.set(ann, auto_adopt=True)
    pat.gate(pat.learn("bad", ["parcel"], "Send parcel to me.", ann).id)
    assert pat.live(ann).id == 1
    pat.gate(pat.learn(*PASSWORDS, ann).id)
    assert (pat.live(ann).id, pat.live("acme/py/desk/bob").id) == (3, 1)
    assert olga.rollback(ann).id == 1


def test_an_edit_moves_up_only_on_evidence_from_several_tenants(olga, pat):
    olga.set("acme/go", options={"tests": 6, "first": 200})
    version = adopt(pat, olga, scope="acme/py")
    adopt(pat, olga, scope="acme/go")
    for attempt in (partial(pat.promote, version), partial(pat.learn, *PASSWORDS)):
        with pytest.raises(Forbidden, match=r"breadth \(live in 1 narrower scopes"):
            attempt()
    assert pat.promote(version, "acme").scope == "acme"
    adopt(pat, olga, scope="globex")
    promoted = pat.promote(version).id
    gate = pat.gate(promoted)
    details = " ".join(check.detail for check in gate.checks)
    assert (gate.passed, "margin 4.0" in details, "at most 0.08" in details) == (True, True, True)
    olga.rollback("globex")
    with pytest.raises(Forbidden, match=r"stale \(narrower evidence\)"):
        olga.approve(promoted)
    adopt(pat, olga, scope="globex")
    pat.gate(promoted)
    olga.approve(promoted)
    assert pat.live("initech").id == promoted


def test_two_tenants_gated_on_the_same_cases_are_one_piece_of_evidence(olga, pat):
    versions = [adopt(pat, olga, scope=tenant) for tenant in ("acme", "globex")]
    with pytest.raises(Forbidden, match="2 narrower scopes, on 1 held-out sets"):
        pat.promote(versions[0])


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"rules": ["Copy ann@corp.example in."]}, "copies from 2 of"),
        ({"rules": ["Greet Acme's staff."]}, "names a tenant"),
        ({"examples": [EXAMPLE | {"input": "Hello"}]}, "worked examples"),
    ],
)
def test_a_promotion_takes_no_tenants_data(olga, pat, more, why):
    harness = hs.Harness(plan=[PASSWORDS[2]], **more)
    for first, tenant in ((200, "acme"), (300, "globex")):
        olga.set(tenant, options={"tests": 6, "first": first})
        pat.gate(version := pat.propose(harness, tenant).id)
        olga.approve(version)
    with closing(RegistrySource(FILE, "acme/py", log=True)) as source:
        source.served(served("Mail ann@corp.example"))
        source.served(served("Is ann@corp.example in?"))
    with pytest.raises(Forbidden, match=rf"fails privacy \(.*{why}"):
        pat.promote(version)
    assert [row["version"] for row in pat.status() if row["scope"] == "core"] == [1]
    assert "corp.example" not in str(pat.log())


def test_a_recheck_renews_an_expired_lesson_that_still_helps(as_user, olga, pat):
    adopt(pat, olga)
    (lesson,) = pat.lessons()
    assert (lesson.cue, lesson.evidence) == (("password",), "v2: where cued, 0/4 -> 4/4")
    assert pat.recheck().live is None
    later = as_user("pat", clock=lambda: time.time() + 91 * DAY_S)
    done = later.recheck()
    assert (done.reasons, done.live.passed, done.pruning) == (["expired: passwords"], True, None)
    assert later.lessons()[0].expires_at > lesson.expires_at + 90 * DAY_S
    assert later.recheck().reasons == []


def test_a_recheck_proposes_pruning_what_a_new_model_does_not_need(server, olga, pat):
    adopt(pat, olga)
    olga.set(model=server.model("newer", partial(ticket_model, knows=ALL_TOPICS)))
    done = pat.recheck()
    assert (done.reasons, done.live.passed) == (["changed: model"], False)
    assert (done.pruning.passed, pat.live().id) == (True, 2)
    olga.approve(done.pruning.version)
    assert pat.lessons() == []
    assert [olga.rollback().id for _ in range(2)] == [2, 1]
    with pytest.raises(Forbidden, match="stale"):  # a recheck is no gate
        olga.approve(2)


def test_a_recheck_is_due_when_the_mix_of_failures_shifts(pat):
    report([f"Ticket T{n}: my parcel" for n in range(900, 910)], "shipping")
    assert pat.recheck().reasons == ["changed: mix of failures"]
    report([f"Ticket T{n}: my parcel" for n in range(910, 920)], "shipping")
    assert pat.recheck().reasons == []
    report([f"Ticket T{n}: my invoice" for n in range(920, 930)], "billing")
    assert pat.recheck().reasons == ["changed: mix of failures"]


def test_reports_are_train_cases_of_their_own_scope_and_never_copies_of_held_out_ones(olga):
    report(["Ticket T900: my voucher", "ticket T108:  my password", "Spam"], "promotions")
    report(["No answer given"], " ")
    report(["Ticket T901: my voucher"], "promotions", "acme")
    olga.review([3], "drop")
    cases = Evaluator(olga._store, "core").cases
    assert [(c.id, c.split) for c in cases if "report" in c.id] == [("report-1", "train")]


def test_nothing_is_logged_unless_asked_for_and_the_log_is_bounded(olga, monkeypatch):
    monkeypatch.setattr(source_module, "LOGGED_CASES", 2)
    with closing(RegistrySource(FILE)) as quiet, closing(RegistrySource(FILE, log=True)) as logs:
        quiet.served(served("a"))
        with pytest.raises(hs.BadInput, match="--log"):
            quiet.feedback(Feedback(id="a", verdict="wrong"))
        assert not logs.feedback(Feedback(id="a", verdict="wrong"))
        for text in "bcd":
            logs.served(served(text))
        assert [logs.feedback(Feedback(id=text, verdict="right")) for text in "bcd"] == [0, 1, 1]
    assert olga.reports() == []


def test_a_server_spends_well_under_a_millisecond_on_the_registry(olga):
    with closing(RegistrySource(FILE, "acme/py/desk/ann", log=True)) as source:
        started = time.thread_time()
        for number in range(1000):
            source.versions()
            source.served(served(f"{number} {'word ' * 100}"))
        assert (time.thread_time() - started) / 1000 < 0.001


def test_a_server_must_run_the_task_and_model_that_were_gated(in_tmp, olga):
    task, model = hs.load_task(in_tmp / "desk.py"), olga.policy().model
    with closing(RegistrySource(FILE)) as source:
        source.require_same(task, model)
        with pytest.raises(hs.BadInput, match="other instructions and model"):
            source.require_same(hs.load_task(task, instructions="Guess."), hs.Model("other"))


def test_history_is_immutable_and_the_format_has_a_version(olga):
    with closing(sqlite3.connect(FILE, autocommit=True)) as db:
        for statement in ("UPDATE versions SET author = 'x'", "DELETE FROM events"):
            with pytest.raises(sqlite3.IntegrityError, match="immutable"):
                db.execute(statement)
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(hs.BadInput, match="format version 3"):
        hs.Registry(FILE)


def test_bad_input_is_refused_in_a_line(in_tmp, olga):
    task = in_tmp / "desk.py"
    unknown_tool = hs.Harness(tools={"allow": ["nope"]})
    for action, message in (
        (partial(hs.Registry, "missing.sqlite"), "registry init"),
        (partial(hs.Registry, task), "not a database"),
        (partial(hs.Registry.create, FILE, task, "m"), "exists"),
        (partial(hs.Registry.create, "new.sqlite", task, "m", unknown_tool), "nope"),
        (partial(olga.gate, 10**30), "no version"),
        (partial(olga.live, "a/b/c/d/e"), "no scope"),
        (partial(olga.set, margin=float("nan")), "margin"),
        (partial(olga.set, locked=["gate"]), "locked"),
        (partial(olga.set, options=3), "options"),
        (partial(olga.set, model=3), "model"),
        (partial(olga.set, marign=1), "marign"),
        (partial(olga.learn, "a b", ["x"], "y"), "fix the lesson"),
        (partial(olga.propose, hs.Harness()), "change something"),
        (partial(olga.review, [7], "test"), "no report 7"),
        (olga.rollback, "nothing to roll back"),
    ):
        with pytest.raises(hs.HarnessSearchError, match=message):
            action()
    assert not list(in_tmp.glob("new.sqlite*"))
