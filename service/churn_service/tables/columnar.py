"""Tables whose columns already have types: Parquet files, and frames in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from churn_service.errors import ChurnError
from churn_service.tables.columns import whole
from churn_service.tables.files import File
from churn_service.tables.source import Block, RawColumn, Wanted, check_width

BLOCK_CELLS = 2**19


class Parquet:
    def __init__(self, file: File) -> None:
        import pyarrow.parquet as pq

        self._file = file
        with file.open() as stream:
            self.names: list[str] = pq.read_schema(stream).names
        check_width(len(self.names))

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        import pyarrow.parquet as pq

        names = {j: self.names[j] for j in wanted}
        coded = [names[j] for j, kind in wanted.items() if kind == "category"]
        with self._file.open() as stream:
            # Without a buffer, Arrow would hold a whole row group, however large.
            file = pq.ParquetFile(
                stream,
                read_dictionary=coded,
                buffer_size=2**18,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            rows, size = file.metadata.num_rows, max(256, BLOCK_CELLS // len(wanted))
            batches = file.iter_batches(size, columns=list(names.values()), use_threads=False)
            for batch in batches if rows else [file.schema_arrow.empty_table()]:
                columns = {j: whole(batch[name]) for j, name in names.items()}
                yield partial(Block, columns, share=len(batch) / max(1, rows))


class Frame:
    """A pandas, Polars or Arrow table, as one block."""

    def __init__(self, frame: Any) -> None:
        self._is_pandas = hasattr(frame, "iloc") and hasattr(frame, "columns")
        if self._is_pandas:
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self._frame = frame.reset_index(named) if named else frame  # An id is often the index.
            self.names = list(map(str, self._frame.columns))
        else:
            try:
                self._frame = frame if isinstance(frame, pa.Table) else pa.table(frame)
            except (TypeError, ValueError):
                given = type(frame).__name__
                raise ChurnError(f"Expected a pandas, Polars or Arrow table, not {given}.") from None
            self.names = self._frame.column_names
        check_width(len(self.names))

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        yield partial(Block, {j: self._column(j) for j in wanted}, share=1)

    def _column(self, position: int) -> RawColumn:
        if not self._is_pandas:
            return whole(self._frame.column(position))
        series = self._frame.iloc[:, position]
        if series.dtype != object:
            try:
                return whole(pa.array(series, from_pandas=True))
            except pa.ArrowException:  # Such as a categorical that mixes numbers and text.
                pass
        return [None if blank else cell for cell, blank in zip(series, series.isna(), strict=True)]
