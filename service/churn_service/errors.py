"""Failures that a user can put right. Each carries one message that says how."""


class ChurnError(Exception):
    """Bad input, a bad setting or a missing resource."""


class ModelError(ChurnError):
    """The model folder is missing, damaged or from a newer release."""


class DeviceError(ChurnError):
    """The device that was asked for cannot run the model."""
