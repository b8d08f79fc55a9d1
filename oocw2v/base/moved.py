"""Keeps the import paths of earlier releases working, and with them the pickles that name them."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# A released module, and where it is now. A package takes its modules along.
MOVED = {
    "arrays": "base.arrays",
    "budget": "base.budget",
    "calls": "runs.starting",
    "cluster": "runs.cluster",
    "disk": "base.disk",
    "draws": "base.draws",
    "engines": "runs.backends",
    "extras": "base.extras",
    "feed": "batches",
    "feed.batches": "batches.iterating",
    "jit": "base.jit",
    "journal": "store.journal",
    "paging.feed": "paging.schedule",
    "planning": "estimate",
    "planning.spectrum": "estimate.census",
    "progress": "base.progress",
    "settings": "options",
    "system": "base.system",
    "text": "sources",
    "text.sources": "sources.corpus",
    "training": "runs",
    "training.anchoring": "methods.common.anchoring",
    "training.blocks": "methods.common.blocks",
    "training.frequencies": "methods.common.frequencies",
    "training.glove": "methods.glove",
    "training.material": "methods.common.method",
    "training.methods": "methods",
    "training.runs": "runs.job",
    "training.seeding": "methods.common.output_guess",
    "training.sites": "runs.machine",
    "training.windows": "methods.common.windows",
    "units": "base.units",
}


def present_name(name: str) -> str | None:
    """What a module of an earlier release is called now; None if it has not moved."""
    if not name.startswith("oocw2v."):
        return None
    inner = name.removeprefix("oocw2v.")
    package, _, module = inner.rpartition(".")
    if inner in MOVED:
        return f"oocw2v.{MOVED[inner]}"
    if package in MOVED:
        return f"oocw2v.{MOVED[package]}.{module}"
    return None


class Redirector:
    """An import hook that gives the very same module under its old name."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        present = present_name(name)
        if present is None or importlib.util.find_spec(present) is None:
            return None
        return ModuleSpec(name, self, loader_state=present)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__
        present = importlib.import_module(placeholder.__spec__.loader_state)
        sys.modules[placeholder.__name__] = present


def redirect() -> None:
    """First in line, or a moved package's modules would be found, and loaded, a second time."""
    sys.meta_path.insert(0, Redirector())
