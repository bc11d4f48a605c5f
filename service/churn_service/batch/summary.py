"""What a run counted, whether its result may be published, and how that is told."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from churn_service.errors import ChurnError
from churn_service.model.drift import Tally, stability_index, training_unusual
from churn_service.model.schema import Metadata

EXAMPLES = 5
OUTCOMES = ("scored", "flagged", "warned", "failed")
_ENOUGH_ROWS = 100
_SHIFT = 0.2
_DRIFT = 0.1
_WORDS = {"missing": "blank", "unseen": "unseen", "out_of_range": "out of range"}


@dataclass
class Counts:
    tally: Tally
    examples: list[tuple[int, str]] = field(default_factory=list)  # The first failures: row from 1, error.
    leavers: int = 0  # Kept off the call list, since they have left.
    unvalued: int = 0  # Kept off it for lack of a value.

    @property
    def rows(self) -> int:
        return self.tally.scored + self.tally.failed

    def __iadd__(self, later: Self) -> Self:
        self.examples = [*self.examples, *((self.rows + row, e) for row, e in later.examples)][:EXAMPLES]
        self.tally += later.tally
        self.leavers += later.leavers
        self.unvalued += later.unvalued
        return self

    def outcomes(self) -> dict[str, int]:
        return {name: getattr(self.tally, name) for name in OUTCOMES}

    def column_drift(self, metadata: Metadata) -> dict[str, float]:
        """Each column's population stability index."""
        columns = zip(metadata.columns, self.tally.bins, metadata.shares.columns, strict=True)
        return {column.name: stability_index(bins, shares) for column, bins, shares in columns}

    def score_drift(self, metadata: Metadata) -> float:
        return stability_index(self.tally.score_bins, metadata.shares.score)


def check(counts: Counts, max_errors: float, allow_shift: Collection[str]) -> None:
    """Raise if the input looks like a broken export."""
    failed, rows = counts.tally.failed, counts.rows
    if not rows:
        raise ChurnError("Nothing was published: the input has no rows.")
    if failed / rows > max_errors:
        raise ChurnError(
            f"Nothing was published: {failed:,} of {rows:,} rows ({failed / rows:.1%}) cannot be scored, "
            f"and --max-errors is {max_errors:g}. The first are:\n" + "\n".join(_examples(counts))
        )
    if counts.unvalued and counts.unvalued + counts.leavers >= counts.tally.scored:
        raise ChurnError("Nothing was published: no customer has a number in the --value column.")
    shifted = []
    for j, column in enumerate(counts.tally.columns if rows >= _ENOUGH_ROWS else ()):
        unusual = counts.tally.unusual(j)
        now, before = sum(unusual.values()) / rows, sum(training_unusual(column).values())
        if round(now - before, 9) >= _SHIFT and column.name not in allow_shift:
            what = " or ".join(_WORDS[code] for code, count in unusual.items() if count)
            shifted.append(
                f"  {column.name} is {what} in {now:.0%} of rows, against {before:.0%} in training"
            )
    if shifted:
        raise ChurnError(
            "Nothing was published: the export looks broken.\n"
            + "\n".join(shifted)
            + "\nIf the change is real, pass --allow-shift with the column's name."
        )


def describe(counts: Counts, metadata: Metadata) -> list[str]:
    outcomes = ", ".join(f"{count:,} {name}" for name, count in counts.outcomes().items())
    lines = [f"{counts.rows:,} rows: {outcomes}.", *_examples(counts)]
    problems = counts.tally.problems.most_common()
    if warnings := [f"{name} {_WORDS[code]} ({n:,})" for (code, name), n in problems if code in _WORDS]:
        lines.append(f"Unusual values: {', '.join(warnings[:10])}{', ...' if warnings[10:] else '.'}")
    if counts.leavers:
        lines.append(f"{counts.leavers:,} customers who have already left were kept off the list.")
    if counts.unvalued:
        lines.append(f"{counts.unvalued:,} customers with no usable --value were kept off the list.")
    if (scored := counts.tally.scored) >= _ENOUGH_ROWS:
        # By chance alone a sample's index is about its bins over its rows, so small files need more.
        drifted = [
            f"{name} (PSI {index:.2f})"
            for (name, index), bins in zip(
                counts.column_drift(metadata).items(), counts.tally.bins, strict=True
            )
            if index > _DRIFT + 5 * len(bins) / scored
        ]
        lines.append(f"Drifted from training: {', '.join(drifted) or 'no column'}.")
    return lines


def _examples(counts: Counts) -> list[str]:
    return [f"  row {row:,}: {error}" for row, error in counts.examples]
