"""Data sets of the `datasets` library: on the hub, in a folder or in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import datasets
from fsspec import url_to_fs

from harness_search.common.errors import BadInput, describe
from harness_search.common.limits import check_count, check_file_size
from harness_search.task.inputs.files import TEXT_READERS, read_file
from harness_search.task.inputs.record import Record, joined_splits, listed


def read_hub(
    name: str, input_column: str, config: str | None, split: str | None
) -> Iterator[Record]:
    """`name` is `owner/name` or a folder."""
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # that would contact a host besides the hub
    try:
        builder = datasets.load_dataset_builder(name, config)
        files = builder.config.data_files or {}
        suffixes = {Path(file).suffix.lower() for part in files.values() for file in part}
        # With no declared types, `datasets` guesses them: 007 becomes 7, and NA is lost.
        if builder.info.features is None and suffixes and suffixes <= TEXT_READERS.keys():
            if split and split not in files:
                raise BadInput(f"{name}: choose ?split=NAME from {listed(map(str, files))}")
            parts = {
                str(part): _read_files(list(files[part]), input_column)
                for part in ([split] if split else files)
            }
            yield from joined_splits(parts, name)
        else:
            check_file_size(builder.info.download_size or 0, name)
            yield from read_dataset(datasets.load_dataset(name, config, split=split), name)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"cannot load the data set {name} ({describe(error)}); check its name, ?config= "
            "and ?split=, and that the hub can be reached"
        ) from error


def _read_files(addresses: list[str], input_column: str) -> Iterator[Record]:
    for address in addresses:
        system, remote = url_to_fs(address)
        check_file_size(system.size(remote), address)
        with TemporaryDirectory() as folder:
            copy = Path(folder, Path(remote).name)
            system.get_file(remote, str(copy))
            try:
                for record in read_file(copy, input_column):
                    yield replace(record, where=record.where.replace(str(copy), address))
            except BadInput as error:
                raise BadInput(str(error).replace(str(copy), address)) from error


def read_dataset(dataset: Any, name: str) -> Iterator[Record]:
    if isinstance(dataset, Mapping):
        parts = {str(key): read_dataset(part, f"{name}, {key}") for key, part in dataset.items()}
        yield from joined_splits(parts, name)
        return
    check_count(getattr(dataset, "num_rows", 0), name)
    labels = {
        column: feature.names
        for column, feature in (dataset.features or {}).items()
        if isinstance(feature, datasets.ClassLabel)
    }
    for number, row in enumerate(dataset.with_format(None), 1):
        for column, names in labels.items():  # a model answers with the name; -1 is no label
            row[column] = None if row[column] in (None, -1) else names[row[column]]
        yield Record(f"{name}, row {number}", row)
