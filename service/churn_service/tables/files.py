"""Where a table is: a file or a folder, on disk or in an object store; a pipe; or bytes in memory."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from churn_service.errors import ChurnError

Location = str | os.PathLike[str]
PIPE = "-"
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}


@dataclass(frozen=True)
class File:
    path: str
    format: str
    size: int
    store: Any  # An Arrow file system, or the content itself as bytes.
    partition: dict[str, str | None] = field(default_factory=dict)  # From folders named `column=value`.

    @property
    def gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    def open(self) -> Any:
        if isinstance(self.store, bytes):
            return pa.BufferReader(self.store)
        return self.store.open_input_file(self.path)


def format_of(path: str) -> str | None:
    return _FORMATS.get(PurePosixPath(path.lower().removesuffix(".gz")).suffix)


def locate(location: Location) -> tuple[Any, str]:
    """The file system, and the path within it."""
    from pyarrow import fs

    text = os.fspath(location)
    if "://" not in text:
        return fs.LocalFileSystem(), Path(text).resolve().as_posix()
    try:
        store, path = fs.FileSystem.from_uri(text)
    except pa.ArrowException as error:
        raise ChurnError(f"That address cannot be used: {error}") from None
    return store, path.rstrip("/")


def visible_files(store: Any, folder: str) -> list[Any]:
    """A folder's files in order, less the markers and unfinished parts whose names begin with _ or a dot."""
    from pyarrow import fs

    found = store.get_file_info(fs.FileSelector(folder, recursive=True, allow_not_found=True))
    return sorted(
        (f for f in found if f.is_file and not any(p[0] in "._" for p in _below(folder, f.path))),
        key=lambda info: info.path,
    )


@contextmanager
def input_files(location: Location) -> Iterator[list[File]]:
    """A pipe is first copied to a temporary file, since settling a format may need a look ahead."""
    if location == PIPE:
        with tempfile.NamedTemporaryFile(prefix="standard-input-", suffix=".csv") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            copy.flush()
            yield _files(copy.name)
    else:
        yield _files(location)


def _files(location: Location) -> list[File]:
    store, path = locate(location)
    info = store.get_file_info(path)
    shown = os.fspath(location) if "://" not in os.fspath(location) else path  # An address may hold keys.
    if info.is_file:
        if not (kind := format_of(shown) or format_of(path)):
            raise ChurnError(f"The name {shown} must end in one of {', '.join(_FORMATS)}, or that and .gz.")
        return [File(path, kind, info.size, store)]
    if info.type.name != "Directory":
        raise ChurnError(f"There is no file or folder at {shown}.")
    files = []
    for found in visible_files(store, path):
        if kind := format_of(found.path) or (None if found.extension or not found.size else "parquet"):
            files.append(File(found.path, kind, found.size, store, _partition(_below(path, found.path)[:-1])))
        elif _FORMATS.keys() & PurePosixPath(found.path.lower()).suffixes:  # Skipping it would lose rows.
            raise ChurnError(
                f"{found.path} looks like a table, but its name's ending is not one that is read."
            )
    if len(formats := {file.format for file in files}) != 1:
        held = " and ".join(sorted(formats)) or "no"
        raise ChurnError(f"The folder {shown} holds {held} tables; it must hold tables of one format.")
    return files


def _below(folder: str, path: str) -> tuple[str, ...]:
    return PurePosixPath(path).relative_to(folder).parts


def _partition(folders: tuple[str, ...]) -> dict[str, str | None]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
