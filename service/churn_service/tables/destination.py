"""Where output goes, and making it appear there whole or not at all."""

import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from glob import escape
from pathlib import Path, PurePosixPath
from typing import Any

from churn_service.errors import ChurnError
from churn_service.tables.files import PIPE, File, Location, format_of, locate, visible_files

# No store can swap several files at once, so a folder of Parquet is published as this one file.
PART = "part-0.parquet"
_ABANDONED_SECONDS = 24 * 3600


class Destination:
    def __init__(self, location: Location) -> None:
        self._store: Any  # None for the pipe.
        self._store, self.path = (None, "-.csv") if location == PIPE else locate(location)
        name = (self.path if self._store is None or "://" in str(location) else str(location)).lower()
        self._is_folder = self._store is not None and (
            str(location).endswith("/")
            or not PurePosixPath(name).suffix
            or self._store.get_file_info(self.path).type.name == "Directory"
        )
        self.format = "parquet" if self._is_folder else format_of(name)
        self.gzipped = name.endswith(".gz")
        self.delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        if not self.format or name.endswith(".xlsm") or (self.gzipped and self.format in ("parquet", "xlsx")):
            raise ChurnError(
                f"The output's name must end in .csv, .tsv, .jsonl, .parquet or .xlsx, not {Path(name).name}."
            )
        if self._is_folder:
            self._check_folder(format_of(name))
            self.path += f"/{PART}"

    def _check_folder(self, named_as: str | None) -> None:
        if self._store.get_file_info(self.path).is_file or named_as not in (None, "parquet"):
            raise ChurnError(
                f"{self.path} is neither a file with a known extension nor a folder for Parquet."
            )
        for other in visible_files(self._store, self.path):
            if other.path != f"{self.path}/{PART}":
                raise ChurnError(f"The output folder must be this job's own, but it holds {other.path}.")

    def check_apart_from(self, source: Location, files: list[File]) -> None:
        if self._store is None:
            return
        if source == PIPE:
            with suppress(OSError):
                if os.path.samestat(os.fstat(sys.stdin.fileno()), Path(self.path).stat()):
                    raise ChurnError("The output would overwrite the input. Choose another --out.")
        elif files[0].store.type_name == self._store.type_name:
            linked = self._store.type_name == "local" and Path(self.path).exists()
            if PurePosixPath(self.path).is_relative_to(locate(source)[1]) or (
                linked and any(Path(self.path).samefile(file.path) for file in files)
            ):
                raise ChurnError("The output would overwrite the input, or join it. Choose another --out.")

    @contextmanager
    def publishing(self) -> Iterator[Any]:
        """A file to write. Only if the block ends without an error does it replace the earlier output."""
        staging: AbstractContextManager[Any]
        if self._store is None:
            staging = _to_pipe()
        else:
            staging = self._on_disk() if self._store.type_name == "local" else self._in_store()
        try:
            with staging as file:
                yield file
        except BrokenPipeError:
            raise
        except OSError as error:
            where = "the output" if self._store is None else self.path
            raise ChurnError(f"Cannot write {where}: {error.strerror or error}") from None

    @contextmanager
    def _on_disk(self) -> Iterator[Any]:
        target = Path(self.path)
        # Beside an output folder and not in it, where a killed job's leavings would be read as data.
        beside = target.parent if self._is_folder else target
        if (
            self._is_folder
            and beside.exists()
            and (beside.is_mount() or not os.access(beside.parent, os.W_OK))
        ):
            beside = target
        beside.parent.mkdir(parents=True, exist_ok=True)
        for left in beside.parent.glob(f".{escape(beside.name)}.*.partial"):
            with suppress(OSError):
                if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    left.unlink()
        staged = beside.with_name(_staging_name(beside.name))
        try:
            with staged.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, staged)
                yield file
                file.flush()
                os.fsync(file.fileno())
            target.parent.mkdir(exist_ok=True)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)

    @contextmanager
    def _in_store(self) -> Iterator[Any]:
        """Arrow completes an upload even after an error, so it goes to another name first."""
        folder, _, name = self.path.rpartition("/")
        staged = f"{folder}/{_staging_name(name)}"
        try:
            with self._store.open_output_stream(staged, compression=None) as file:
                yield file
            self._store.move(staged, self.path)
        except BaseException:
            with suppress(OSError):
                self._store.delete_file(staged)
            raise


def _staging_name(name: str) -> str:
    return f".{name}.{secrets.token_hex(6)}.partial"


@contextmanager
def _to_pipe() -> Iterator[Any]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
