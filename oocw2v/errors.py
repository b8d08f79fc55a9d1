"""Every error that oocw2v raises on purpose. Each message says what, where and what to do."""


class Error(Exception):
    """The base of all oocw2v errors."""


class SettingsError(Error, ValueError):
    """An option has a value that cannot work, or that differs from the model's."""


class OptionError(SettingsError):
    """A value that an option never takes."""


class InputError(Error, ValueError):
    """A corpus or vector file cannot be used as it is."""


class OtherDataError(InputError):
    """The corpus is not the one that the run began with."""


class InputTypeError(Error, TypeError):
    """A Python argument is of the wrong kind."""


class NotFoundError(Error, FileNotFoundError):
    """A corpus or a model is not where it was said to be."""


class MissingKeyError(Error, KeyError):
    """The model has no vector for a key."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote the whole sentence


class RowError(Error, IndexError):
    """A row number lies outside the model."""


class StoreError(Error, OSError):
    """The model directory is damaged, busy or cannot be written."""


class BackendError(Error, RuntimeError):
    """A back end is unknown, or cannot run on this machine."""


class ClusterError(Error, ConnectionError):
    """A Dask cluster cannot be reached, or cannot do the work."""


class ExtraError(Error, ImportError):
    """An optional library is not installed."""


class DivergedError(Error, ArithmeticError):
    """Training blew up."""


class Stopped(Error):
    """The run ended early at a checkpoint. The same call carries on from there."""
