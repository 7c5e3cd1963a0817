"""A search, from the task to the final test."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from harness_search.agents.loading import load_harness
from harness_search.agents.rollout import Rollout
from harness_search.agents.search_record import searched_for, train_words
from harness_search.api.measurement import Location, baseline_subject, measure_and_save
from harness_search.api.no_model import NoModelMethod
from harness_search.api.options import RunOptions, takes
from harness_search.api.task_check import SAMPLE, check_task
from harness_search.api.tool_check import what_runs
from harness_search.common.errors import BadInput, one_line
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import FITTED_PARTS, Harness, parts_outside
from harness_search.models.model import Model
from harness_search.runs import outputs
from harness_search.runs.results import SearchResult
from harness_search.runs.roles import BASELINE, DIAGNOSIS, META, MODEL
from harness_search.runs.run import Run, Subject
from harness_search.runs.teacher import Taught, needs_answer, teach
from harness_search.search.balance import balanced
from harness_search.search.banks import Banks, named_embedding_model
from harness_search.search.driver import Driver
from harness_search.search.final_test_budget import cut_test_warning
from harness_search.search.proposals import share_without_edit
from harness_search.search.proposers.brief import Brief, Proposer
from harness_search.search.proposers.external import External, ExternalProposer
from harness_search.search.proposers.function import FunctionProposer
from harness_search.search.proposers.meta import MetaAgent
from harness_search.search.proposers.miner import Miner
from harness_search.search.proposers.miner_first import MinerFirst
from harness_search.search.proposers.settings import SettingsTuner
from harness_search.search.strategies import make_strategy
from harness_search.search.strategies.protocol import Strategy
from harness_search.task.case import Case
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.labels import labels_of
from harness_search.task.task import Task

type SharedTest = Callable[[Subject], Iterable[Rollout]]

PROPOSERS = ("meta", "miner", "settings", "external")
NO_DIAGNOSIS = "none"
MINER_FIRST = "miner first"


@dataclass(frozen=True, kw_only=True)
class SearchOptions(RunOptions):
    """harness: the one to start from. By default, the task's instructions and all its tools.
    proposer: "meta", "miner", "settings", "external", an External, or a function that takes a
        Brief and returns the edited Harness or None. By default the miner, and with a
        `meta_model` the meta-agent after it.
    meta_model: the frontier model that proposes edits.
    diagnosis_model: names the cause of each failure. By default the meta-model does so where
        that pays; "none" turns this off.
    embedding_model: compares texts for a router and similar steps, or "none". By default, a local
        one for the cases' language.
    strategy: "racing", "pareto", or a Strategy of your own.
    only: change only these parts, such as ["prompt", "tools"].
    guidance: what the meta-agent or an external proposer should know, in place of the task's.
    keep_ties: "pareto" also keeps an edit that gains nothing.
    final_split: where the starting and the best harness are measured at the end.
    seed: of the search's random choices.
    """

    harness: Harness | Location | None = None
    proposer: str | External | Callable[[Brief], Harness | None] | None = None
    meta_model: str | Model | None = None
    diagnosis_model: str | Model | None = None
    embedding_model: str | None = None
    strategy: str | Strategy = "racing"
    only: str | Sequence[str] | None = None
    guidance: str | None = None
    keep_ties: bool = False
    final_split: str = "test"
    seed: int = 0

    @cached_property
    def loaded_task(self) -> Task:
        task = super().loaded_task
        if task.has_program:
            from harness_search.runs.program_tools import find_tools

            case = min(load_cases(self.to_read(task)), key=lambda case: case.split != "train")
            task = find_tools(task, case, Path(self.run_dir) if self.run_dir else None)
        if self.guidance is not None:
            task = replace(task, guidance=self.guidance)
        if self.only is None:
            return task
        only = self.only.split(",") if isinstance(self.only, str) else self.only
        return replace(task, locked=sorted({*task.locked, *parts_outside(only)}))

    @cached_property
    def proposer_name(self) -> str:
        if callable(self.proposer):
            return "function"
        if isinstance(self.proposer, External):
            return "external"
        name = self.proposer or ("meta" if self.meta_model else "miner")
        if name not in PROPOSERS:
            raise BadInput(
                f"there is no proposer {one_line(repr(name), 80)}: choose from "
                f"{', '.join(PROPOSERS)}, or pass a function from Python"
            )
        if name == "meta" and self.meta_model is None:
            raise BadInput("the meta proposer needs a frontier model; give --meta-model")
        return name


@takes(SearchOptions)
def optimize(options: SearchOptions) -> SearchResult:
    """Search for a better harness, then measure it and the starting one on the test split."""
    return search(options)


def search(options: SearchOptions, shared_test: SharedTest | None = None) -> SearchResult:
    """`shared_test` runs the final test outside this run and its limits, for several searches."""
    task, seed, trials = options.loaded_task, options.seed, options.trials
    start = load_harness(options.harness, task, for_search=True)
    train, val, test = map(options.select, ("train", "val", options.final_split))
    proposer, strategy, keep_ties = options.proposer_name, options.strategy, options.keep_ties
    if options.teacher and proposer == "external":
        raise BadInput("--proposer external cannot read a teacher's answers; use another proposer")
    if options.teacher and options.final_split != "test":
        raise BadInput("a search with a teacher ends on the test split; leave out `final_split`")
    meta_model = options.meta_model if proposer == "meta" else None
    diagnosis_model = None if options.diagnosis_model == NO_DIAGNOSIS else options.diagnosis_model
    models = options.models(
        {META: meta_model, BASELINE: options.baseline, DIAGNOSIS: diagnosis_model}
    )
    embedding_model = named_embedding_model(options.embedding_model, task)
    greedy = models[MODEL].is_greedy(start.decoding.temperature) and proposer != "settings"
    searcher = partial(make_strategy, strategy, seed=seed, keep_ties=keep_ties, greedy=greedy)
    searcher(train=_ids(train), val=_ids(val))  # refuses a bad one before anything is paid for
    teacher = load_teacher_traces(options.to_read(task), train)
    name = strategy if isinstance(strategy, str) else "custom"
    reads_labels = name == "racing"  # pareto does not, and a user's strategy may not
    meta_model_diagnoses = proposer == "meta" and reads_labels and options.diagnosis_model is None
    locked = sorted(part for part in task.locked if part not in FITTED_PARTS)  # as 0.1.0 noted
    settings = {
        "starting harness": start.hash,
        "search settings": [name, proposer, keep_ties, seed, options.limit, locked],
        "locked fitted parts": sorted({*task.locked} & {*FITTED_PARTS}),
        "diagnosis": diagnosis_model is not None,
        # Runs of 0.1.0 noted only the first turns.
        "teacher traces": load_teacher_traces(options.to_read(task), train, later_turns=False),
        "turns in teacher traces": teacher,
        "diagnosis by default": meta_model_diagnoses,
        "embedding model": options.embedding_model,
        "guidance": task.guidance or None,
        "choice of proposer": (miner_first := proposer == "meta" and options.proposer is None),
    }
    cases = options.cases
    notes = [] if options.teacher else _checked(task, cases)
    with options.open(models, settings, options.run_dir) as run:
        if embedding_model and not embedding_model.is_local:
            run.client.admit(embedding_model)  # while the run's settings may still be changed
        if task.has_program:
            from harness_search.runs.program_tools import store_tools

            store_tools(task, run.journal)
        if not run.journal.has_results():  # a run of 0.1.0 has no note, and goes on as it began
            run.journal.set_note(MINER_FIRST, miner_first)
        miner_first = bool(run.journal.note(MINER_FIRST))
        taught, width = Taught(), run.fixed_width()
        if options.teacher:  # the grader can be checked only once the cases have answers
            for text in (told := _what_runs(task)):
                run.report(text)
            taught = teach(run, start, train + val + test)
            train, val, test = map(taught.labelled, (train, val, test))
            cases, teacher = train + val + test, {**taught.traces, **teacher}
            checked = _checked(replace(task, teacher=None), cases)
            notes = [text for text in checked if text not in told]
        if options.meta_model and not meta_model:
            notes.append(f"warning: the meta-model is not used, as the proposer is {proposer!r}")
        if options.guidance and proposer in ("miner", "settings"):
            notes.append(f"warning: --guidance is not used, as the proposer is {proposer!r}")
        labels = labels_of(taught.for_proposers(cases))
        held_out = [case for case in cases if case.split != "train"]
        banks = Banks(run, start, train, held_out, labels, teacher, options.embedding_model)
        at_once = width > 1 and proposer in ("meta", "function") and not miner_first
        texts = {key: case.input for key, case in balanced(train).items()}
        searcher = partial(searcher, width=width, proposes_at_once=at_once, texts=texts)
        driver = Driver(
            run,
            train + val,
            banks,
            searcher(train=_ids(train), val=_ids(val)),
            _proposer(options, run, banks.start),
            test=[] if shared_test else test,
            trials=trials,
            proposes_at_once=at_once,
            meta_model_diagnoses=meta_model_diagnoses,
            labels=labels,
            teacher=teacher,
        )
        choice = driver.search(notes)
        best = pruned(choice.apply(banks.start), task.specs)
        untested = [] if options.final_split in ("val", "all") else val
        refitted_start, best = banks.refitted([banks.start, best], untested)
        start = start if start.bank else refitted_start
        best = best.with_train_words(train_words(task, train + untested))
        start = best if start == best else start  # they share their rollouts
        record = searched_for(task, train + val)
        best_dir = outputs.save_best(run.folder, best, record, run.journal)
        outputs.write(run.folder / outputs.DIFF, best.diff(start) + "\n")
        warnings, tested = list(choice.warnings), test[: choice.test_cases]
        if not (choice.edits or teacher or options.teacher) and all(map(needs_answer, train)):
            warnings.append(
                "no edit was kept, and the cases have no answers to learn from; add --teacher "
                "MODEL and a new --run-dir, so that a frontier model shows how they are done"
            )
        if best_dir.name != outputs.BEST:
            kept = run.folder / outputs.BEST
            warnings.append(f"{kept} has changes of yours, so the best harness is in {best_dir}")
        caveats = [cut_test_warning(run, len(tested), len(test))] * (len(tested) < len(test))
        caveats += taught.warnings
        subjects = {"start": Subject(start), "best": Subject(best)} | baseline_subject(run, start)
        if shared_test:
            for subject in subjects.values():
                run.adopt(subject, shared_test(subject))
        result = partial(
            SearchResult,
            start=start,
            best=best,
            best_dir=best_dir,
            edits=choice.edits,
            stop_reason=choice.stop_reason,
            meta_share_without_edit=share_without_edit(run.journal),
        )
        no_model = NoModelMethod(run, banks, untested, start, best, record, seed)
        return measure_and_save(
            *(run, result, subjects, tested, trials, warnings, caveats),
            every=cases,
            no_model=partial(no_model.measure, tested),
        )


def _proposer(options: SearchOptions, run: Run, start: Harness) -> Proposer:
    if callable(options.proposer):
        return FunctionProposer(options.proposer)
    match options.proposer_name:
        case "meta":
            meta = MetaAgent(run.client, run.models[META], META)
            return MinerFirst(Miner(options.seed), meta) if run.journal.note(MINER_FIRST) else meta
        case "miner":
            return Miner(options.seed)
        case "settings":
            return SettingsTuner(start, options.seed)
    external = options.proposer if isinstance(options.proposer, External) else External()
    return ExternalProposer(external.for_task(options.task, options.agent), run.folder, run.report)


def _checked(task: Task, cases: Sequence[Case]) -> list[str]:
    """Refuse what `check` rejects, before anything is paid for. Returns its notes."""
    # Logged steps have been read once and for all; other cases would be read or generated again.
    read = task if cases[0].step_kind else replace(task, cases=cases)
    found = check_task(read, limit=SAMPLE, rehearse=False)
    if found.problems:
        raise BadInput(found.problems[0])
    unfit = list(what_runs(list(task.specs.values()))) if task.has_program else []
    return [text for text in found.notes if text not in unfit]


def _what_runs(task: Task) -> list[str]:
    """A program's tools all run, however they are declared."""
    return [] if task.has_program else list(what_runs(list(task.specs.values())))


def _ids(cases: Sequence[Case]) -> list[str]:
    return [case.id for case in cases]
