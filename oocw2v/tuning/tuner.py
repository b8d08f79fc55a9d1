"""`tune`: train with one choice of settings after another, and keep the best."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from oocw2v import methods
from oocw2v.base import system
from oocw2v.base.disk import replace_file
from oocw2v.base.progress import Progress
from oocw2v.base.units import MIB, show_duration
from oocw2v.errors import DivergedError, Error, SettingsError, Stopped
from oocw2v.options import SettingOptions, flag, options_in
from oocw2v.runs.job import Job
from oocw2v.sources.corpus import Corpus, paths_of
from oocw2v.store.directory import Store
from oocw2v.store.records import WORK_VERSION
from oocw2v.tuning import space
from oocw2v.tuning.bench import Bench
from oocw2v.tuning.judging import Judge
from oocw2v.tuning.space import Choice, Space, Trial

LEAST_MEMORY = 448 * MIB  # optuna and several kernels stay loaded
MOST_TRIALS = 200  # in one call; a small corpus would allow thousands
LONGEST_TRIAL = 0.2  # of the time, unless the defaults take longer
FEWEST_EVENTS, EVENTS_PER_SECOND = 1_000_000, 5000  # of a log, for each thread


@dataclass
class _Study:
    """All that a later call needs to search on."""

    most_events: int
    trials: list[Trial] = field(default_factory=list)
    is_prepared: bool = False
    first_seconds: float = 0.0  # that the first trial, which sizes the others, had before a stop


class _InTrial(Progress):
    """A trial's stages show as the share of the time that has passed."""

    def __init__(self, outer: Progress, job: Job) -> None:
        super().__init__()
        self._outer, self._job = outer, job

    def update(self, *_: Any, **__: Any) -> None:
        passed = time.monotonic() - self._job.control.started
        self._outer.update("tuning", min(1, passed / self._job.resources.max_time))

    def _write(self, message: str, level: int) -> None:
        pass


class Tuner:
    """Made before any data is read, so that what cannot work is refused at once."""

    def __init__(self, job: Job, data: Any, sets: list[str], options: Mapping[str, Any]) -> None:
        job.budget.require(LEAST_MEMORY, "to tune")
        space.optuna()
        self._job, self._data, self._sets = job, data, sets
        self._given = {
            name: options[name]
            for name in options_in(SettingOptions)
            if options.get(name) is not None
        }
        settings = methods.new_settings(options, "words" if paths_of(data) else "whitespace")
        self._corpus = Corpus(data, settings, options.get("tokenizer"), job.budget)
        self._space = Space(settings, self._given, is_log=self._corpus.is_log)
        if not self._space.defaults:
            raise SettingsError("every setting that tune searches has been given; leave some out")
        self._judge = Judge(self._corpus, sets, job.budget)

    def tune(self) -> dict[str, Any]:
        with self._folder() as folder, contextlib.ExitStack() as locked:
            locked.enter_context(Store(folder / "lock").writer(create=True))
            self._saved, self._bench = folder / "trials.json", Bench(folder, self._job)
            self._study = self._earlier_study()
            try:
                self._prepare()
                self._search()
            except Stopped:
                if self._job.control.stop_reason or not self._study.trials:
                    raise Stopped(self._why_stopped(folder)) from None
            except Error:  # the cure is other data or options, which have another folder
                self._clear()
                if not self._study.trials:
                    locked.close()  # Windows deletes no file that is open
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            self._clear()
        return self._result()

    @contextlib.contextmanager
    def _folder(self) -> Iterator[Path]:
        """One that the same call finds again, for as long as its files stay the same."""
        scratch, corpus = self._job.resources.scratch, self._corpus
        sources = [*corpus, *(Corpus(self._sets, corpus.reading.settings) if self._sets else ())]
        stamps = [source.stamp for source in sources]
        described = WORK_VERSION, stamps, self._space.defaults, vars(corpus.reading.settings)
        name = f"tune-{xxhash.xxh3_64_hexdigest(repr(described).encode())}"
        folder = (scratch or _cache()) / name
        if all(stamps) and not corpus.reading.function:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        self._is_kept = folder.is_dir()
        if self._is_kept:
            yield folder
            return
        with tempfile.TemporaryDirectory(prefix="oocw2v-", dir=scratch) as temporary:
            yield Path(temporary)

    def _earlier_study(self) -> _Study:
        resources = self._job.resources
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            study = msgspec.json.decode(self._saved.read_bytes(), type=_Study)
            self._say(f"carrying on after {len(study.trials)} trials, kept in {self._saved.parent}")
            return study
        self._bench.clear()
        affordable = EVENTS_PER_SECOND * resources.threads * min(resources.max_time, 1e6)
        return _Study(max(FEWEST_EVENTS, int(affordable)))

    def _save(self) -> None:
        replace_file(self._saved, msgspec.json.encode(self._study))

    def _clear(self) -> None:
        self._study.is_prepared = False
        self._save()
        self._bench.clear()

    def _say(self, message: str) -> None:
        self._job.control.progress.say(message)

    def _prepare(self) -> None:
        study = self._study
        if study.is_prepared:
            return
        self._save()
        if self._corpus.is_log:
            self._bench.prepare_log(self._corpus, study.most_events, holds_out=not self._sets)
        else:
            self._bench.prepare(self._data, self._given)
        study.is_prepared = True
        self._save()

    def _search(self) -> None:
        trials = self._study.trials
        for _ in range(MOST_TRIALS):
            choice = self._space.next(trials, self._most_work()) if trials else self._space.defaults
            if choice is None:
                return
            trials.append(self._try(choice))
            self._save()
            self._say(self._line(trials))
            system.release_freed_memory()
            if self._job.control.stop_reason:
                raise Stopped

    def _most_work(self) -> float:
        """What can be afforded now. The longest trial is the least swayed by fixed costs."""
        job, trials = self._job, [trial for trial in self._study.trials if trial.score is not None]
        longest = max(trials, key=lambda trial: self._space.work(trial.options))
        left = job.control.started + job.resources.max_time - time.monotonic()
        left -= 1 + min(trial.seconds for trial in trials) / 2
        allowed = max(LONGEST_TRIAL * job.resources.max_time, 1.5 * trials[0].seconds)
        return min(left, allowed) * self._space.work(longest.options) / longest.seconds

    def _try(self, choice: Choice) -> Trial:
        study, control, began = self._study, self._job.control, time.monotonic()
        shown, score = control.progress, None
        control.progress = _InTrial(shown, self._job)
        try:
            with self._bench.train(choice) as model:
                score = self._judge.score(model, self._bench.questions)
        except DivergedError:
            if not study.trials:
                raise
        except Stopped:
            if not study.trials:
                study.first_seconds += time.monotonic() - began
                self._save()
            raise
        finally:
            control.progress = shown
        seconds = time.monotonic() - began + (0 if study.trials else study.first_seconds)
        return Trial(choice, score, round(seconds, 3))

    def _line(self, trials: list[Trial]) -> str:
        last, best = trials[-1], space.best_of(trials)
        outcome = "diverged" if last.score is None else f"{self._judge.measure} {last.score:.4f}"
        shown = " ".join(f"{name}={value}" for name, value in last.options.items())
        seconds = show_duration(last.seconds)
        return f"trial {len(trials)}: {outcome}, best {best.score:.4f} ({shown}; {seconds})"

    def _why_stopped(self, folder: Path) -> str:
        reason, trials = self._job.control.stop_reason, self._study.trials
        cure = f"to carry on, run the same command again (its work is in {folder})"
        if not self._is_kept:
            cure = "it must start again, since only the work on files is kept"
        if trials:
            best = " ".join(_flags(space.best_of(trials).options))
            return f"stopped by {reason}; {cure}. The best so far: {best}"
        faster = "" if reason else "; or tune on a sample, as with --sample-docs 0.1"
        return f"stopped by {reason or '--max-time'} before the first trial ended; {cure}{faster}"

    def _result(self) -> dict[str, Any]:
        trials = self._study.trials
        best = space.best_of(trials)
        # A sample and a seed were for the search; the model is to have the whole corpus.
        kept = self._given.keys() - {"sample_docs", "stratify", "seed"}
        options = {
            name: value for name, value in self._given.items() if name in kept
        } | best.options
        return {
            "options": options,
            "measure": self._judge.measure,
            "score": best.score,
            "default_score": trials[0].score,
            "trials": [dataclasses.asdict(trial) for trial in trials],
            "command": _command(self._corpus.names, options),
        }


def _cache() -> Path:
    # Unlike Path.home(), this does not raise for a user who has no home.
    usual = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or usual, "oocw2v")


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        elif isinstance(value, tuple):
            yield from (flag(name), "-".join(map(str, value)))
        else:
            yield from (flag(name), str(value))


def _command(names: list[str], options: Mapping[str, Any]) -> str:
    paths = ["-" if name == "standard input" else name for name in names]
    return system.command_line(["oocw2v", "train", "MODEL", *paths, *_flags(options)])
