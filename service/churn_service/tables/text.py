"""A text file as UTF-8, in runs of whole rows that can be parsed side by side."""

import codecs
from collections.abc import Callable, Iterator

import pyarrow as pa

from churn_service.errors import ChurnError, LimitError
from churn_service.tables.files import File
from churn_service.tables.source import MAX_ROW_BYTES

BLOCK_BYTES = 3 * 2**20  # Smaller is slower. Larger takes a job of 12 threads past 600 MB.
# Left to choose among every code page, a detector takes a few accented names for Hungarian.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_QUOTE = ord('"')


def line_end(data: bytes, start: int = 0, stop: int | None = None) -> int:
    """The position after the last line end, or 0."""
    return (data.rfind(b"\n", start, stop) + 1) or (data.rfind(b"\r", start, stop) + 1)


def row_end(data: bytes, delimiter: str) -> int:
    """The position after the last line end that is outside quotes, or 0. `data` starts at a row's start.

    Doubled quotes change nothing. A lone quote at a field's start either opens or closes a quoted cell;
    after any other, we are certainly outside one. So only the last few quotes need looking at.
    """
    field_ends = b"\r\n" + delimiter.encode()
    edges, start = [len(data)], len(data)
    while True:
        stop = start = data.rfind(b'"', 0, start) + 1
        while start and data[start - 1] == _QUOTE:
            start -= 1
        if stop and (stop - start) % 2 == 0:
            continue
        edges.append(start)
        if not stop or (start and data[start - 1] not in field_ends):
            outside = list(zip(edges[::-2], edges[-2::-2], strict=False))
            if end := next(filter(None, (line_end(data, *span) for span in reversed(outside))), 0):
                return end
            if not stop:
                return 0
            edges = [start]


def runs(file: File, encoding: str | None, cut: Callable[[bytes], int]) -> Iterator[tuple[bytes, float]]:
    """Each run of rows, and its share of the file. There is always at least one."""
    rest, done = b"", 0.0
    for more, read in _decoded(file, encoding):
        data = rest = rest + more
        if len(data) < BLOCK_BYTES:
            continue
        if end := cut(data):
            read = min(read, 0.999)  # Only a file's sole run has a share of 1.
            yield data[:end], read - done
            rest, done = data[end:], read
        elif len(data) > MAX_ROW_BYTES:
            raise LimitError(
                f"A row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB, or a quote is never closed."
            )
    yield rest, 1 - done


def _decoded(file: File, encoding: str | None) -> Iterator[tuple[bytes, float]]:
    """ASCII reads the same in UTF-8 and Windows-1252, so the choice waits for the first other byte."""
    with file.open() as raw:
        size, decoder, first = raw.size(), None, True
        stream = pa.CompressedInputStream(raw, "gzip") if file.gzipped else raw
        try:
            while data := stream.read(BLOCK_BYTES):
                if decoder is None and (encoding or not data.isascii() or (first and b"\0" in data[:100])):
                    data += stream.read(4)  # The first such byte may begin a longer character.
                    encoding = encoding or _detect(data, first)
                    "".encode(encoding)  # Refuses the codecs that are not for text, such as zlib.
                    decoder = codecs.getincrementaldecoder(encoding)()
                if decoder:
                    data = decoder.decode(data).encode()
                yield data.removeprefix(codecs.BOM_UTF8) if first else data, raw.tell() / size
                first = False
            if decoder:
                decoder.decode(b"", final=True)
        except LookupError:
            raise ChurnError(f"--encoding {encoding} is not a known text encoding.") from None
        except UnicodeError:
            raise ChurnError(f"The text is not all {encoding}. Name its encoding with --encoding.") from None


def _detect(data: bytes, first: bool) -> str:
    import chardet

    if not (first and b"\0" in data[:100]):
        data = b"\n".join(line for line in data.splitlines() if not line.isascii())
    return chardet.detect(data, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
