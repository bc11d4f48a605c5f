"""Fitting a network to encoded customers, and exporting it to ONNX."""

from churn_training.networks.exporting import export
from churn_training.networks.fitting import fit
from churn_training.networks.network import Network
from churn_training.networks.recipe import Fitted, Recipe

__all__ = ["Fitted", "Network", "Recipe", "export", "fit"]
