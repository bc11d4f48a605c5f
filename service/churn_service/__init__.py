"""Score customers with a trained churn model. Needs no torch."""

import os
from typing import TYPE_CHECKING

from churn_service.errors import ChurnError

if TYPE_CHECKING:
    from churn_service.library import Model

# ONNX Runtime reads this once, when it is imported. Every entry point passes through here first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["ChurnError", "Model"]


def __getattr__(name: str) -> object:
    """Import `Model` on first use, so that `churn --help` does not wait for ONNX Runtime."""
    if name == "Model":
        from churn_service.library import Model

        return Model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
