"""The files that a run leaves in its folder. None of them replaces a person's work."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_search.common.errors import BadInput, HarnessSearchError, describe
from harness_search.harness import folder as harness_folder
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.runs import entries
from harness_search.runs.journal import FILE, Journal

RESULT, BEST, DIFF, EARLIER = "result.json", "best", "best.diff", "earlier"
NO_MODEL = "no-model"


def refuse_foreign(folder: Path, *names: str) -> None:
    """For a folder that we have not used: a file with one of our names is someone else's."""
    for path in (folder / name for name in (*names, "lock")):
        if path.is_file() and path.stat().st_size:
            raise BadInput(f"{path} is not a run's, and would be replaced; use a new --run-dir")


def holds_search(folder: Path) -> bool:
    if not (folder / FILE).is_file():
        return False
    with Journal(folder) as journal:
        return bool(journal.entries(entries.Search))


def write(file: Path, text: str) -> None:
    """What the file held before, if that differs, is kept in `earlier/`."""
    content = text.encode(errors="backslashreplace")
    with _writing(file):
        if file.is_file() and (before := file.read_bytes()) != content:
            name = f"{file.stem}-{hashlib.sha256(before).hexdigest()[:8]}{file.suffix}"
            (file.parent / EARLIER).mkdir(exist_ok=True)
            file.replace(file.parent / EARLIER / name)
        file.write_bytes(content)


def save_best(
    folder: Path,
    best: Harness,
    searched_for: SearchedFor | None,
    journal: Journal,
    name: str = BEST,
) -> Path:
    """To `best/` or, if someone has changed that, to the next of `best-2/`, `best-3/`..."""
    journal.add_harness(best)
    files, saved = best.files(), journal.note(BEST) or {}
    for number in itertools.count(1):
        place = folder.resolve() / (name if number == 1 else f"{name}-{number}")
        earlier = saved.get(place.name)
        ours = [files, *([journal.harness(earlier).files()] if earlier else [])]
        with _writing(place):
            if harness_folder.is_empty(place) or harness_folder.stored(place) in ours:
                harness_folder.write(place, files, keep_earlier=False)
                best.save_train_words(place)
                if searched_for:
                    searched_for.save(place)
                journal.set_note(BEST, saved | {place.name: best.hash})
                break
    return place


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HarnessSearchError(f"cannot write {path} ({describe(error)})") from error
