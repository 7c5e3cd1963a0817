"""The vectors of banks, on disk. Where that fails, they are only computed again."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched
from pathlib import Path

import numpy as np

from harness_search.models.embeddings import Vectors

SAVED_AT_ONCE = 512


def cache_folder(name: str) -> Path:
    """One that only its owner can open, beside the hub's models. Raises OSError."""
    from huggingface_hub import cached_assets_path, constants

    folder = cached_assets_path("harness-search", name, assets_dir=constants.HF_ASSETS_CACHE)
    folder.chmod(0o700)
    return folder


def stored_or_computed(
    model: str,
    texts: Sequence[str],
    compute: Callable[[Sequence[str]], Vectors],
    *,
    keep: bool,
    at_once: int = SAVED_AT_ONCE,
) -> Vectors:
    """`model` is a hash of all that decides the vectors. Texts are stored only as hashes."""
    keys = {hashlib.sha256(text.encode()).digest()[:16]: text for text in texts}
    found: dict[str, Vectors] = {}
    with suppress(OSError, sqlite3.Error), _opened(model, create=keep) as database:
        for some in batched(sorted(keys), SAVED_AT_ONCE):
            select = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(some))})"
            for key, vector in database.execute(select, some):
                found[keys[key]] = np.frombuffer(vector, np.float32)
    for some in batched((key for key, text in keys.items() if text not in found), at_once):
        new = [keys[key] for key in some]
        vectors = compute(new)
        found.update(zip(new, vectors, strict=True))
        if keep:  # part by part, so that an interruption loses little
            rows = zip(some, map(np.ndarray.tobytes, vectors), strict=True)
            with suppress(OSError, sqlite3.Error), _opened(model, create=True) as database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    return np.array([found[text] for text in texts], np.float32)


@contextmanager
def _opened(model: str, *, create: bool) -> Iterator[sqlite3.Connection]:
    file = cache_folder("vectors") / f"{model}.sqlite"
    if create:
        file.touch(0o600)
    try:
        with closing(
            sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", timeout=30, uri=True)
        ) as one:
            if create:
                one.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)")
            with one:
                yield one
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            file.unlink()
        raise
