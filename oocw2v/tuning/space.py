"""Which settings are tried, and which to try next."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from oocw2v.base.extras import require
from oocw2v.options import Settings

Choice = dict[str, Any]  # a value for each setting that is searched

# A list holds the choices; a pair of integers or of floats is a range on a log scale. Each value
# of `negative` and `dim` compiles a kernel, so they have few. These fill its tiles exactly.
_EVENTS: dict[str, Any] = {
    "window": (1, 16),
    "epochs": (2, 120),
    "lr": (0.01, 0.12),
    "negative": [5, 13, 45, 125],
    "ns_exponent": [-0.5, 0.0, 0.25, 0.5, 0.75, 1.0],
    "sample": [0.0, 1e-3],
    "dim": [48, 100, 200],
}
_TEXT: dict[str, Any] = {
    "window": (2, 20),
    "epochs": (2, 40),
    "lr": (0.01, 0.16),
    "negative": [5, 13, 21],
    "ns_exponent": [0.25, 0.5, 0.75, 1.0],
    "sample": [1e-3, 3e-4, 1e-4, 3e-5, 1e-5],
}
_GLOVE: dict[str, Any] = {
    "window": (2, 20),
    "epochs": (5, 60),
    "lr": (0.05, 0.8),
    "x_max": (2.0, 100.0),
}

# There is time for only some tens of trials, so the first are changes that often help. Each is
# made to the best settings so far.
_FIRST_FOR_EVENTS: list[Choice] = [
    {"negative": 45, "epochs": 25, "lr": 0.025},
    {"window": 3},
    {"negative": 125, "epochs": 15},
    {"ns_exponent": 0.25},
    {"window": 10},
    {"dim": 48},
    {"epochs": 60},
    {"epochs": 6},
]
_FIRST_FOR_TEXT: list[Choice] = [{"sample": 1e-4}, {"window": 10}, {"epochs": 15}, {"negative": 13}]


@dataclass
class Trial:
    """One training, and how it did."""

    options: Choice
    score: float | None = None  # None if it diverged
    seconds: float = 0.0


def best_of(trials: list[Trial]) -> Trial:
    """The earliest among equals, so that the defaults win a tie."""
    return max(trials, key=lambda trial: -math.inf if trial.score is None else trial.score)


def optuna() -> Any:
    return require("optuna", "tune", "tune")


class Space:
    """The settings that the user has left open."""

    def __init__(self, settings: Settings, fixed: Collection[str], *, is_log: bool) -> None:
        ranges = _EVENTS if is_log else _GLOVE if settings.method == "glove" else _TEXT
        if not settings.negative:
            fixed = {*fixed, "negative", "ns_exponent"}
        self._settings, self._first = settings, _FIRST_FOR_EVENTS if is_log else _FIRST_FOR_TEXT
        self._ranges = {name: each for name, each in ranges.items() if name not in fixed}
        self.defaults: Choice = {name: getattr(settings, name) for name in self._ranges}

    def work(self, choice: Mapping[str, Any]) -> float:
        """Roughly in proportion to a training's time."""
        each = self._settings.replace(**choice)
        return float(each.epochs * (each.window + 4) * (each.negative + 5) * (each.dim + 30))

    def next(self, trials: list[Trial], most_work: float) -> Choice | None:
        """An untried choice, with fewer epochs if it must have them. None if none is found."""
        tried, best = [trial.options for trial in trials], best_of(trials).options
        changes = self._first[len(trials) - 1 :]
        candidates = [{name: (best | each)[name] for name in best} for each in changes]
        for attempt in range(len(candidates) + 20):
            choice = candidates.pop(0) if candidates else self._suggested(trials, attempt)
            share = most_work / self.work(choice)
            if share < 1 and "epochs" in choice:
                choice["epochs"] = max(2, int(choice["epochs"] * share))
            if choice not in tried and self.work(choice) <= most_work:
                return choice
        return None

    def _suggested(self, trials: list[Trial], attempt: int) -> Choice:
        """The study is made anew from the trials, which are then all that a stop must keep."""
        library, worst = optuna(), min(trial.score or 0.0 for trial in trials)
        ranges = {name: self._distribution(name) for name in self._ranges}
        seed = (self._settings.seed + 1000 * len(trials) + attempt) % 2**32
        verbosity = library.logging.get_verbosity()
        library.logging.set_verbosity(library.logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):
                sampler = library.samplers.TPESampler(n_startup_trials=1, seed=seed)
                study = library.create_study(direction="maximize", sampler=sampler)
                for trial in trials:
                    params = {name: self._coded(name, trial.options[name]) for name in ranges}
                    value = worst if trial.score is None else trial.score
                    told = library.create_trial(params=params, distributions=ranges, value=value)
                    study.add_trial(told)
                found = study.ask(ranges).params
        finally:
            library.logging.set_verbosity(verbosity)
        return {name: self._decoded(name, found[name]) for name in ranges}

    def _distribution(self, name: str) -> Any:
        """Choices go by their position, since they have an order."""
        kinds, values = optuna().distributions, self._ranges[name]
        if isinstance(values, list):
            return kinds.IntDistribution(0, len(values) - 1)
        kind = kinds.IntDistribution if isinstance(values[0], int) else kinds.FloatDistribution
        return kind(*values, log=True)

    def _coded(self, name: str, value: float) -> float:
        values = self._ranges[name]
        if isinstance(values, list):
            return min(range(len(values)), key=lambda at: abs(values[at] - value))
        low, high = values
        return float(min(max(value, low), high))  # a hurried trial may have had fewer epochs

    def _decoded(self, name: str, code: Any) -> Any:
        values = self._ranges[name]
        if isinstance(values, list):
            return values[code]
        return float(f"{code:.2g}") if isinstance(code, float) else code
