"""The training methods. Each module here is one, named as `--method` names it, with a `METHOD`.

A module must not load the compiler when it is imported, since `--help` shows its defaults.
"""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from oocw2v.base.values import choice
from oocw2v.errors import StoreError
from oocw2v.methods.common.method import Method
from oocw2v.options import Settings

# A log's defaults, where they differ. docs/events.md has the measurements.
FOR_EVENTS = {"window": 3, "negative": 13, "sample": 0.0, "ns_exponent": 0.5, "epochs": 10}


def names() -> list[str]:
    """The default one comes first."""
    found = [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    return sorted(found, key=lambda name: name != Settings().method)


def load(name: str) -> type[Method]:
    if name not in names():
        raise StoreError(f"the model was trained by the method {name!r}; upgrade oocw2v for that")
    method: type[Method] = importlib.import_module(f"{__name__}.{name}").METHOD
    return method


def new_settings(options: Mapping[str, Any], tokenizer: str = "words") -> Settings:
    """The settings of a new model: `options`, or else the defaults of the method they name."""
    name = Settings().changed({"method": options.get("method")}).method
    choice(*names()).parse(name, "--method")
    usual = {"tokenizer": tokenizer, **load(name).defaults}
    if options.get("session_field") is not None:
        usual["tokenizer"] = "whitespace"  # so that look-ups take an item verbatim too
        usual |= FOR_EVENTS if name in ("skipgram", "cbow") else {}
    return Settings(**usual).changed(options)
