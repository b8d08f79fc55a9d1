"""What a user can choose: settings decide the vectors, resources only how they are computed."""

import dataclasses
import difflib
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oocw2v.base import system
from oocw2v.base.arrays import Array, Floats
from oocw2v.base.units import MIB, parse_duration, parse_size
from oocw2v.errors import InputTypeError, OptionError, SettingsError

_BY_METHOD: dict[str, dict[str, Any]] = {
    "skipgram": {},
    "cbow": {"lr": 0.05},
    "glove": {"lr": 0.4, "window": 10, "epochs": 15},
}
METHODS = tuple(_BY_METHOD)
TOKENIZERS = ("words", "whitespace", "chars")
CUSTOM = "custom"  # stored for a tokeniser that is a Python function

UPDATE_EPOCHS = 0.6  # as a share of the first training's
FIXED = ("method", "dim", "window", "tokenizer")  # for the model's life
_CHOICES = {
    "unknown": ("skip", "zero"),
    "optimizer": ("sgd", "adagrad"),
    "method": METHODS,
    "tokenizer": TOKENIZERS,
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "dim": (int, 1, 16384),
    "window": (int, 1, 1000),
    "negative": (int, 1, 1000),
    "min_count": (int, 0, math.inf),
    "epochs": (int, 1, 1_000_000),
    "sample": (float, 0, math.inf),
    "ns_exponent": (float, -4, 4),
    "x_max": (float, 1e-9, math.inf),
    "lr": (float, 1e-9, 1e6),
    "min_lr": (float, 0, 1e6),
    "max_vocab": (int, 1, 2**31 - 1),
    "seed": (int, -math.inf, math.inf),
    "replay": (float, 0, 1000),
    "sample_docs": (float, 1e-9, 1),
    "topn": (int, 0, math.inf),
    "batch_size": (int, 1, math.inf),
    "max_length": (int, 1, math.inf),
    "shuffle": (int, 0, 2**31 - 1),
    "prefetch": (int, 0, 1000),
    "limit": (int, 1, math.inf),
    "threads": (int, 1, 1024),
}
_ONLY_IN_PYTHON = (
    "unknown",
    "optimizer",
    "topn",
    "batch_size",
    "max_length",
    "shuffle",
    "prefetch",
)
_GENSIM_NAMES = {
    "vector_size": "dim",
    "size": "dim",
    "workers": "threads",
    "alpha": "lr",
    "min_alpha": "min_lr",
    "iter": "epochs",
    "sg": "method",
    "max_final_vocab": "max_vocab",
}


def flag(name: str) -> str:
    return name if name in _ONLY_IN_PYTHON else "--" + name.replace("_", "-")


def checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, if the option can take it."""
    if name == "tokenizer" and callable(value):
        return CUSTOM
    if name == "encoding":
        try:
            b" ".decode(value, "ignore")
        except (LookupError, TypeError, ValueError):
            raise OptionError(
                f"--encoding takes a name such as utf-8, cp1252 or cp1251, not {value!r}"
            ) from None
    if name in _CHOICES and value not in _CHOICES[name]:
        raise OptionError(f"{flag(name)} takes {', '.join(_CHOICES[name])}, not {value!r}")
    if name in ("replay_store", "device_memory"):
        return parse_size(value, flag(name))
    if name not in _RANGES:
        return bool(value) if name in ("stratify", "freeze_old") else str(value)
    kind, low, high = _RANGES[name]
    number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    if not number or isinstance(value, bool) or not low <= value <= high or value == math.inf:
        noun = "a whole number" if kind is int else "a number"
        limits = f" from {low:,} to {high:,}" if high < math.inf else f" of at least {low}"
        raise OptionError(
            f"{flag(name)} takes {noun}{limits if low > -math.inf else ''}, not {value!r}"
        )
    return kind(value)


@dataclass(frozen=True)
class Settings:
    method: str = "skipgram"
    dim: int = 100
    window: int = 5
    negative: int = 5
    min_count: int = 5
    epochs: int = 5
    sample: float = 1e-3
    ns_exponent: float = 0.75
    x_max: float = 10.0
    lr: float = 0.04
    min_lr: float = 1e-4
    max_vocab: int | None = None
    seed: int = 1
    tokenizer: str = "words"
    field: str | None = None
    encoding: str | None = None
    sample_docs: float = 1.0
    stratify: bool = False
    replay: float = 0.25
    replay_store: int = 256 * MIB
    freeze_old: bool = False

    @classmethod
    def chosen(cls, options: Mapping[str, Any], tokenizer: str = "words") -> "Settings":
        """The settings of a new model."""
        method = cls().changed({"method": options.get("method")}).method
        return cls(tokenizer=tokenizer, **_BY_METHOD[method]).changed(options)

    def rates(self, done: Array) -> Floats:
        """The learning rates at these shares of the run."""
        return (self.lr + (self.min_lr - self.lr) * done).astype("float32")

    def changed(self, options: Mapping[str, Any]) -> "Settings":
        """These settings, with each one that `options` names and does not leave as None."""
        given = {
            name: checked(name, options[name])
            for name in vars(self)
            if options.get(name) is not None
        }
        settings = dataclasses.replace(self, **given)
        if settings.min_lr > settings.lr:
            if "min_lr" in given:
                raise SettingsError(f"--min-lr {settings.min_lr} is above --lr {settings.lr}")
            settings = dataclasses.replace(settings, min_lr=settings.lr)
        return settings

    def for_new_data(self) -> "Settings":
        """Without the choices that were about the first corpus alone."""
        return dataclasses.replace(self, encoding=None, sample_docs=1.0)

    def for_update(self, options: Mapping[str, Any]) -> "Settings":
        """The settings of one update to a model that was trained with these."""
        shorter = dataclasses.replace(self, epochs=math.ceil(UPDATE_EPOCHS * self.epochs))
        settings = shorter.for_new_data().changed(options)
        if fixed := [name for name in FIXED if getattr(settings, name) != getattr(self, name)]:
            raise SettingsError(
                f"an update cannot change {flag(fixed[0])}: the model has {getattr(self, fixed[0])}"
            )
        return settings

    def differences(self, stored: "Settings") -> list[str]:
        return [
            f"{flag(name)} {value} (it has {getattr(stored, name)})"
            for name, value in vars(self).items()
            if value != getattr(stored, name)
        ]


@dataclass(frozen=True)
class Resources:
    memory: str | int | None
    device_memory: int | None
    progress: bool
    threads: int
    backend: str
    max_time: float
    checkpoint_every: float
    scratch: Path | None

    @classmethod
    def chosen(cls, options: Mapping[str, Any]) -> "Resources":
        given = {name: value for name, value in options.items() if value is not None}

        def duration(name: str, default: float) -> float:
            return parse_duration(given[name], flag(name)) if name in given else default

        return cls(
            memory=given.get("memory"),
            device_memory=checked("device_memory", given["device_memory"])
            if "device_memory" in given
            else None,
            progress=bool(given.get("progress")),
            threads=checked("threads", given.get("threads", system.usable_cpus())),
            backend=given.get("backend", "auto"),
            max_time=duration("max_time", math.inf),
            checkpoint_every=duration("checkpoint_every", 300),
            scratch=Path(os.fspath(given["scratch"])).absolute() if "scratch" in given else None,
        )


def refuse_unknown(names: Iterable[str]) -> None:
    known = [field.name for group in (Settings, Resources) for field in dataclasses.fields(group)]
    for name in set(names) - set(known):
        close = difflib.get_close_matches(_GENSIM_NAMES.get(name, name), known, 1)
        hint = f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
        raise InputTypeError(f"there is no option {name!r}; {hint}")
