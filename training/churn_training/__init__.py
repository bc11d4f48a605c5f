"""Train a churn model on a table of past customers. Only `train` itself needs the `train` extra."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from churn_service.errors import ChurnError

if TYPE_CHECKING:
    from churn_service.model.schema import Metadata

__all__ = ["train"]
_TRAIN_EXTRA = ("torch", "onnx", "sklearn", "jinja2")


def train(data: Any, *, out: str | PathLike[str], **options: Any) -> "Metadata":
    """Train on a file or a pandas, Polars or Arrow table, write the folder `out`, and return its metadata.

    `options` are the flags of `churn train` as keywords, such as `target="Left"`, `test_size=0.3` or
    `drop=["Notes"]`; `settings.Settings` lists them. Decisions go to standard error unless `quiet=True`.
    """
    from churn_training.settings import check_destination, read_settings

    settings = read_settings(options)
    check_destination(Path(out), settings.force)
    if lacking := [name for name in _TRAIN_EXTRA if find_spec(name) is None]:
        raise ChurnError(
            f"Training needs {', '.join(lacking)}. Install the train extra: "
            "in a checkout, run make install, or pip install '.[train]'."
        )
    from churn_training.pipeline import run

    return run(data, Path(out), settings)
