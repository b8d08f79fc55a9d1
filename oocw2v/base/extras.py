"""Heavy libraries, imported when they are first needed."""

import importlib
from typing import Any

from oocw2v.errors import ExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ExtraError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). "
            f"Install it with: pip install 'oocw2v[{extra}]'"
        ) from None
