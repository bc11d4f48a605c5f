"""What to fit, and what came of it."""

from dataclasses import dataclass
from typing import Literal

from churn_service.errors import ChurnError
from churn_training.networks.network import ACTIVATIONS, Network

Curve = list[tuple[float, float, float | None]]  # Epoch, training loss, validation loss.


@dataclass(frozen=True)
class Recipe:
    preset: Literal["best", "textbook"] = "best"
    hidden: tuple[int, ...] | None = None  # Empty for logistic regression.
    activation: str | None = None
    restarts: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.preset not in ("best", "textbook"):
            raise ChurnError(f"preset must be best or textbook, not {self.preset!r}")
        if self.activation not in (None, *ACTIVATIONS):
            raise ChurnError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {self.activation!r}")
        if self.hidden and not (len(self.hidden) <= 16 and all(1 <= width <= 4096 for width in self.hidden)):
            raise ChurnError(f"hidden must be up to 16 layers of 1 to 4,096 units, not {self.hidden}")
        if self.restarts < 1:
            raise ChurnError(f"restarts must be at least 1, not {self.restarts}")
        if not 0 <= self.seed < 2**32:
            raise ChurnError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")

    @property
    def plain(self) -> bool:
        """One network trained directly on the labels, rather than distilled from an ensemble."""
        return self.preset == "textbook" or self.hidden is not None or self.activation is not None


@dataclass(frozen=True)
class Fitted:
    network: Network
    curve: Curve
    description: str

    @property
    def layers(self) -> list[int]:
        """Widths, from the columns to the one output."""
        return [len(self.network.parts), *self.network.widths]
