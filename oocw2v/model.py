"""The public `Model`, and the functions that make one. They only compose what lies below."""

import contextlib
import copy
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

from oocw2v.base.budget import LEAST_TO_READ, LEAST_TO_TRAIN, Budget
from oocw2v.base.progress import for_user
from oocw2v.batches.iterating import Batches
from oocw2v.documents import Words
from oocw2v.errors import InputTypeError, NotFoundError, StoreError
from oocw2v.keywords import listing, refuse_unknown
from oocw2v.options import (
    Files,
    PlanOptions,
    Reading,
    ResourceOptions,
    RunOptions,
    Sampling,
    Settings,
    TuneOptions,
    checked,
)
from oocw2v.query import drift, evaluation, predicting, tokens
from oocw2v.query.lookup import Key
from oocw2v.query.narrowing import Among, Narrowing
from oocw2v.query.search import Searcher
from oocw2v.report.writing import write_report
from oocw2v.runs import cleaning, indexing, starting
from oocw2v.sources.naming import with_ids
from oocw2v.store import status, upkeep
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.snapshot import Snapshot
from oocw2v.vectors import PathLike


class StoredSettings(dict[str, Any]):
    """A copy of a model's settings, to read as `settings["dim"]` or as `settings.dim`."""

    def __missing__(self, name: str) -> Any:
        return Settings.DEFAULTS[name]  # a newer setting is stored only where it is used

    def __getattr__(self, name: str) -> Any:
        if name not in Settings.DEFAULTS:
            raise AttributeError(f"there is no setting {name!r}")
        return self[name]


class Model(Words):
    """Vectors on disk, by key or by row. It shows the generation that it was opened at.

    Threads may share it, and it may be forked or pickled into worker processes.
    """

    def __init__(
        self, path: PathLike, *, memory: str | int | None = None, lazy: bool = False
    ) -> None:
        """The same as `oocw2v.open`."""
        self._memory, self._store = memory, Store(path)
        self._budget = Budget(memory)
        self._budget.require(LEAST_TO_READ, "to read a model")
        self._shown: Searcher | None = None
        self._closed = False
        if self._store.path.is_file():
            raise NotFoundError(
                f"{self._store.path} is a file, not a model directory. If it holds vectors, make a "
                f"model of them with `oocw2v import NEW {self._store.path}`"
            )
        if not lazy:
            self.reload()

    def _show(self, snapshot: Snapshot) -> None:
        # The one shown before is not closed: a thread or a feed may still be reading it.
        self._shown = Searcher(snapshot, self._budget.total // 8)
        self._closed = False
        self._forget_texts()

    @property
    def _searcher(self) -> Searcher:
        if self._closed:
            raise StoreError(f"{self._store.path} has been closed; open it again")
        return self._shown or self.reload()._searcher

    def reload(self) -> "Model":
        """Show the present generation, which another process may have made since opening."""
        self._show(Snapshot(self._store))
        return self

    def close(self) -> None:
        """Let go of the model's files. The end of a `with` block does this."""
        shown, self._shown, self._closed = self._shown, None, True
        self._forget_texts(close=True)
        if shown:
            shown.model.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._open, self._memory

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        snapshot, self._memory = state
        self._store, self._budget = snapshot.store, Budget(self._memory)
        self._show(snapshot)

    def __repr__(self) -> str:
        if self._shown:
            state = f"{len(self):,} keys, dim {self.dim}"
        else:
            state = "closed" if self._closed else "not read yet"
        return f"<oocw2v.Model {str(self._store.path)!r}: {state}>"

    @property
    def settings(self) -> StoredSettings:
        """The settings of the first training, by name or by attribute."""
        return StoredSettings(self._open.settings.stored())

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each run that made the model, oldest first. `losses` has a mean for each epoch."""
        runs = [{"losses": [], **run} for run in self._open.generation["history"]]
        for run in runs:
            run.pop("curve", None)
        return copy.deepcopy(runs)

    def predict(
        self,
        keys: Key | Iterable[Key],
        topn: int = 10,
        *,
        among: Among | None = None,
        limit: int | None = None,
        min_count: int | None = None,
        exact: bool = False,
    ) -> list[tuple[str, float]]:
        """(key, score) for the keys likeliest to occur with these, which are left out.

        A score is the log of that chance, plus a constant. The options are `most_similar`'s.
        """
        return list(self._predicted(keys, topn, Narrowing(among, limit, min_count, exact)))

    def _predicted(self, keys: Any, topn: int, narrowing: Narrowing) -> Iterator[tuple[str, float]]:
        return predicting.predicted(self._searcher, keys, checked("topn", topn), narrowing)

    @listing(Files, defaults=False)
    def evaluate(
        self, path: PathLike, *, limit: int | None = None, **options: Unpack[Files]
    ) -> dict[str, Any]:
        """Score a similarity or analogy file on the first `limit` rows (300,000), ignoring case.

        For a folder, `results` lists the scores of each such file in it. A log of held-out events
        gets the `hit_rate` and `mrr` of `predict`, on all rows; its fields default to the model's.
        """
        refuse_unknown(options, Files)
        limit = None if limit is None else checked("limit", limit)
        budget = Budget(self._memory)
        return evaluation.evaluate_any(self._searcher, os.fspath(path), limit, options, budget)

    def tokenize(self, text: str | Iterable[Key]) -> list[str]:
        """The keys that the model makes of a text or of a list of tokens, with phrases joined.

        Those that have no vector are among them.
        """
        return tokens.tokenize(self._open, text)

    def report(
        self, out: PathLike, *, keys: Iterable[Key] | os.PathLike[str] | None = None
    ) -> dict[str, Any]:
        """Write one self-contained HTML page, or to a .svg or .png file only its map of keys.

        `keys` are the ones to map: a list, or the `Path` of a file with one key to a line.
        Returns the `path`, and the keys that are `missing` from the model.
        """
        target = Path(out).expanduser()
        listed = None if keys is None else self._keys_for(target, keys)
        missing = write_report(self._open, target, listed, Budget(self._memory))
        return {"path": os.fspath(out), "missing": missing}

    @listing(Sampling, defaults=False)
    def pairs(
        self,
        corpus: Any,
        batch_size: int = 1024,
        *,
        shuffle: int = 1 << 18,
        shrink_windows: bool = True,
        prefetch: int = 0,
        **options: Unpack[Sampling],
    ) -> Batches:
        """Batches of (centres, contexts, negatives) as int64 rows, sampled as in training.

        `shuffle` is the pairs that the shuffle buffer holds. The options default to the model's.
        """
        from oocw2v.batches import passes  # brings in the compiler

        text = passes.Text(self._open, corpus, options, Sampling)
        sizes = checked("batch_size", batch_size), _buffer(shuffle, 1 << 18)
        one_pass = passes.Pairs(text, *sizes, shrink_windows)
        return Batches(one_pass, checked("prefetch", prefetch), repeatable=text.repeatable)

    @listing(Reading, defaults=False)
    def sequences(
        self,
        corpus: Any,
        batch_size: int = 32,
        *,
        labels: Iterable[Any] | None = None,
        unknown: str = "skip",
        max_length: int | None = None,
        shuffle: int = 0,
        bucket: bool = False,
        prefetch: int = 0,
        **options: Unpack[Reading],
    ) -> Batches:
        """Batches of (vectors, lengths), and labels if given, padded with zeros to the longest.

        Unknown keys are left out, or with `unknown="zero"` become zeros. `shuffle` is the texts
        that the shuffle buffer holds, and `bucket` puts those of like length together. The
        options default to the model's.
        """
        from oocw2v.batches import passes

        text = passes.Text(self._open, corpus, options, Reading)
        one_pass = passes.Sequences(
            text,
            checked("batch_size", batch_size),
            _buffer(shuffle, 10_000),
            bucket,
            max_length if max_length is None else checked("max_length", max_length),
            checked("unknown", unknown) == "zero",
            labels,
        )
        return Batches(one_pass, checked("prefetch", prefetch), repeatable=text.repeatable)

    @listing(RunOptions, defaults=False)
    def update(
        self,
        corpus: Any,
        *,
        ids: Iterable[Any] | None = None,
        again: bool = False,
        **options: Unpack[RunOptions],
    ) -> "Model":
        """Grow the vocabulary and train on new data; this object then shows the result.

        The settings default to the model's own. Text that the model has already is skipped; with
        `again` it is trained on, though not counted a second time.
        """
        with starting.job(self._store, {"memory": self._memory, **options}) as job:
            job.update(with_ids(corpus, ids), options, again=bool(again))
        self._show_own_work()
        return self

    def extract(
        self,
        new: PathLike,
        *,
        keys: Iterable[Key] | os.PathLike[str] | None = None,
        without: Iterable[Key] | os.PathLike[str] | None = None,
        limit: int | None = None,
        dtype: str | None = None,
        overwrite: bool = False,
        memory: str | int | None = None,
        max_time: str | float | None = None,
        progress: bool = False,
    ) -> "Model":
        """Make a model in the directory `new` of some of these keys, in row order, and return it.

        It has the first `limit` rows, of `keys` or of all, that are not among `without`. Each of
        those two is a list, or the `Path` of a file with one key to a line. With a `dtype` of
        float16 or int8 it holds only what queries need, and cannot be updated.
        """
        source, limit = self._open, None if limit is None else checked("limit", limit)
        memory = self._memory if memory is None else memory
        options = {"memory": memory, "max_time": max_time, "progress": progress}
        with starting.job(Store(new), options) as job:
            from oocw2v.query.choosing import choose  # brings in the compiler

            chosen = functools.partial(choose, source, keys, without, limit)
            job.extract(source, chosen, overwrite=overwrite, dtype=dtype)
        return Model(new, memory=memory)

    # The rest are about the directory as it is now, whichever generation this object shows.

    def info(self) -> dict[str, Any]:
        """The settings, size, state and history, of a finished model or an unfinished one."""
        return status.describe(self._store)

    def verify(self) -> dict[str, Any]:
        """Check every file against its checksum. Damage is an error that names the file."""
        return {"whole": True, "generations": upkeep.verify(self._store)}

    def diff(self, top: int = 10) -> dict[str, Any]:
        """The `top` keys that the last update added, and those that it moved most."""
        with Snapshot(self._store) as now, Snapshot(self._store, 1) as before:
            return drift.difference(now, before, checked("top", top))

    def rollback(self) -> dict[str, Any]:
        """Return to the generation before the last update, and show it. Returns its `info`."""
        indexing.rollback(self._store)
        if self._shown:
            self.reload()
        return self.info()

    def clean(self, *, unfinished: bool = False, progress: bool = False) -> dict[str, Any]:
        """Drop the previous generation and merge the updates; or else drop the `unfinished` run."""
        before = upkeep.size_of(self._store)
        options = {"memory": self._memory, "progress": progress}
        dropped = starting.clean(self._store, options, unfinished=unfinished)
        if self._shown and cleaning.MERGED in dropped:
            self._show_own_work()
        return {"dropped": dropped, "freed_bytes": max(0, before - upkeep.size_of(self._store))}

    def build_index(
        self,
        *,
        recall: float | None = None,
        memory: str | int | None = None,
        max_time: str | float | None = None,
        progress: bool = False,
    ) -> dict[str, Any]:
        """Build the index that searches use from then on. Called again, it resumes.

        It aims at a `recall` of the exact top 10, by default 0.97. Returns the `recall` that it
        measured, and under `indexes` the figures of each table: words, documents and `predict`'s.
        """
        memory = self._memory if memory is None else memory
        options = {"memory": memory, "max_time": max_time, "progress": progress}
        starting.index(self._store, options, recall)
        self._show_own_work()
        return status.indexes(self._store)

    def drop_index(self) -> None:
        """Make searches exact again, and spare updates the index's upkeep."""
        indexing.drop(self._store)
        self._show_own_work()

    def _show_own_work(self) -> None:
        """What this object showed until now may have been all that kept merged files."""
        self.reload()
        self._store.tidy()


def _buffer(shuffle: int, usual: int) -> int:
    if isinstance(shuffle, bool):
        return usual if shuffle else 0
    return int(checked("shuffle", shuffle))


def open(path: PathLike, *, memory: str | int | None = None, lazy: bool = False) -> Model:
    """Open a model, reading none of its vectors yet.

    With `lazy`, nothing at all is read until it is needed, so that `info`, `verify`, `rollback`
    and `clean` can reach a model that is damaged or unfinished.
    """
    return Model(path, memory=memory, lazy=lazy)


@listing(RunOptions, defaults=True)
def train(
    path: PathLike,
    corpus: Any,
    *,
    ids: Iterable[Any] | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Model:
    """Train a model in the directory `path`, or carry on with that same run.

    `corpus` is a path, a list of paths or an iterable of token lists. A model of other data or
    settings is replaced only with `overwrite`. For doc2vec, `ids` has a key for each item.
    """
    with starting.job(Store(path), options) as job:
        job.train(with_ids(corpus, ids), options, overwrite=overwrite)
    return Model(path, memory=options.get("memory"))


@listing(ResourceOptions, defaults=True)
def resume(model: PathLike | Model, **options: Unpack[ResourceOptions]) -> Model:
    """Finish the unfinished run of a directory or of an open model, and return the model."""
    refuse_unknown(options, ResourceOptions)
    if not isinstance(model, Model):
        model = Model(model, memory=options.get("memory"), lazy=True)
    with starting.job(model._store, {"memory": model._memory, **options}) as job:
        job.resume()
    return model.reload()


@listing(PlanOptions, defaults=True)
def plan(corpus: Any, **options: Unpack[PlanOptions]) -> dict[str, Any]:
    """Estimate the tokens, vocabulary, RAM, disk and time of a run, from a sample of its files."""
    refuse_unknown(options, PlanOptions)
    from oocw2v.estimate.forecast import forecast  # brings in the compiler
    from oocw2v.sources.corpus import paths_of

    if not paths_of(corpus):
        raise InputTypeError("plan samples files, so it takes paths; write the texts to a file")
    return forecast(corpus, options, whole_process=False)


@listing(TuneOptions, defaults=True)
def tune(
    corpus: Any,
    *,
    evaluate: PathLike | Iterable[PathLike] | None = None,
    **options: Unpack[TuneOptions],
) -> dict[str, Any]:
    """Search the settings that are not given. The same call again searches on.

    Text is scored by the similarity or analogy sets in `evaluate`; a log by the held-out events
    there, or else by its sessions' last. Returns `options` for `train`, their `score`, the
    `default_score` and all the `trials`.
    """
    from oocw2v.tuning import search

    if "cluster" not in options:  # which is refused with the reason
        refuse_unknown(options, TuneOptions)
    sets = [evaluate] if isinstance(evaluate, str | os.PathLike) else evaluate or []
    return search(corpus, [os.fspath(path) for path in sets], options)


def load_vectors(
    model: PathLike,
    file: PathLike,
    *,
    format: str | None = None,
    limit: int | None = None,
    tokenizer: str | None = None,
    overwrite: bool = False,
    memory: str | int | None = None,
    progress: bool = False,
) -> Model:
    """Make a model in the directory `model` from the first `limit` vectors of another program's.

    `file` is a path or a URL, in CSV or any `format` that `export` writes, which is detected by
    default. `tokenizer` is for look-ups and later updates; by default it is the one that would
    write such keys.
    """
    budget = Budget(memory)
    budget.require(LEAST_TO_TRAIN, "to import")
    from oocw2v.formats.importing import import_vectors  # brings in the compiler

    with contextlib.closing(for_user(progress)) as shown:
        import_vectors(
            Store(model),
            os.path.expanduser(file),  # noqa: PTH111  a Path would spoil a URL
            Control(shown),
            format=format,
            limit=None if limit is None else checked("limit", limit),
            tokenizer=tokenizer,
            overwrite=overwrite,
            memory=budget.total,
        )
    return Model(model, memory=memory)
