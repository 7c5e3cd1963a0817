"""Reads a file of cases or logs by its extension."""

from collections.abc import Iterator
from pathlib import Path

from harness_search.common.errors import BadInput, describe
from harness_search.common.limits import check_count, check_file_size
from harness_search.task.inputs.record import Record
from harness_search.task.inputs.recording import is_recording, read_recording
from harness_search.task.inputs.text_files import read_delimited, read_json

TEXT_READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
}


def read_file(path: Path, input_column: str, sheet: str | None = None) -> Iterator[Record]:
    if not path.is_file():
        raise BadInput(f"there is no file {path}; a relative path starts at the task's folder")
    suffix = path.suffix.lower()
    try:
        if is_recording(path):  # it repeats itself, so its size says little
            yield from read_recording(path)
            return
        check_file_size(path.stat().st_size, str(path))
        if suffix in TEXT_READERS:
            yield from TEXT_READERS[suffix](path, input_column)
        elif suffix in (".xlsx", ".xlsm"):
            from harness_search.task.inputs.workbook import read_workbook

            yield from read_workbook(path, input_column, sheet)
        elif suffix == ".parquet":
            yield from _read_parquet(path)
        else:
            raise BadInput(f"save {path} as .csv, .tsv, .xlsx, .json, .jsonl or .parquet")
    except BadInput:
        raise
    except Exception as error:  # a damaged file makes the libraries raise almost anything
        raise BadInput(
            f"{path}: cannot read it as {suffix} ({describe(error)}); "
            "save it again, with no password"
        ) from error


def _read_parquet(path: Path) -> Iterator[Record]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_count(file.metadata.num_rows, str(path))
        number = size_bytes = 0
        for batch in file.iter_batches(batch_size=256):
            size_bytes += batch.nbytes
            check_file_size(size_bytes, f"{path}, unpacked,")
            for row in batch.to_pylist():
                number += 1
                yield Record(f"{path}, row {number}", row)
