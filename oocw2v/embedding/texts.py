"""From a caller's texts and options to vectors. The compiler is loaded only for the first."""

import functools
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oocw2v.base.arrays import Floats
from oocw2v.base.budget import LEAST_FOR_PARQUET, LEAST_TO_TRAIN, Budget
from oocw2v.base.progress import Progress
from oocw2v.embedding import origin
from oocw2v.errors import InputTypeError, OptionError, SettingsError
from oocw2v.formats.exporting import FORMATS
from oocw2v.options import CUSTOM, Resources
from oocw2v.runs import starting
from oocw2v.sources.corpus import Corpus
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.snapshot import Snapshot

if TYPE_CHECKING:
    from oocw2v.embedding.embedder import Embedder

_OF_A_CORPUS = ("text", "csv", "jsonl", "baskets")


def two_formats(given: str | Sequence[str] | None) -> tuple[str | None, str | None]:
    """That of the corpus and that of the output. No name could be either."""
    names = [given] if isinstance(given, str) else list(given or ())
    read = [name for name in names if name in _OF_A_CORPUS]
    written = [name for name in names if name in (*FORMATS, "model")]
    if len(read) > 1 or len(written) > 1 or len(read) + len(written) < len(names):
        raise OptionError(
            f"--format takes one of {', '.join(_OF_A_CORPUS)} for the corpus, and one of "
            f"{', '.join(name for name in FORMATS if name != 'fasttext')}, model for the output; "
            f"not {', '.join(map(repr, names))}"
        )
    return next(iter(read), None), next(iter(written), None)


def budget_for(memory: str | int | None, *, whole_process: bool = False) -> Budget:
    budget = Budget(memory, whole_process=whole_process)
    budget.require(LEAST_TO_TRAIN, "to embed a text")
    return budget


class Texts:
    """Embeds with one generation of a model."""

    def __init__(self, shown: Snapshot, memory: str | int | None) -> None:
        self._shown, self._memory = shown, memory

    @functools.cached_property
    def _model(self) -> Snapshot:
        return origin.opened(self._shown) if self._shown.embedded else self._shown

    @functools.cached_property
    def _embedder(self) -> "Embedder":
        from oocw2v.embedding.embedder import Embedder  # brings in the compiler

        return Embedder(self._model)

    def close(self) -> None:
        if self._shown.embedded and "_model" in vars(self):
            self._model.close()

    @functools.cached_property
    def _for_lists(self) -> Budget:
        """Asking the system takes longer than embedding a text."""
        return budget_for(self._memory)

    def _corpus(self, given: Any, options: Mapping[str, Any], budget: Budget) -> Corpus:
        settings = self._model.settings.for_new_data().changed(options)
        tokenizer = options.get("tokenizer") or settings.tokenizer
        corpus = Corpus(given, settings, tokenizer, budget, keys=True)
        if corpus.has_parquet:
            budget.require(LEAST_FOR_PARQUET, "to read Parquet")
        return corpus

    def vectors(self, texts: Iterable[Any], options: Mapping[str, Any]) -> tuple[Floats, int]:
        """For strings or lists of tokens. Also gives how many have no known word."""
        if (options.get("tokenizer") or self._model.settings.tokenizer) == CUSTOM:
            texts = map(self._split_already, texts)
        corpus = self._corpus(iter(texts), options, self._for_lists)  # a list might pass for paths
        return self._embedder.in_memory(corpus, Resources.chosen(options).threads)

    def _split_already(self, text: Any) -> Any:
        if isinstance(text, str | bytes):
            raise SettingsError(
                f"{self._model.store.path} splits text with a function of your own, which is not "
                "stored; from Python, pass it to embed as tokenizer=, or pass lists of tokens"
            )
        return text

    def of_files(self, paths: Any, options: Mapping[str, Any]) -> Floats:
        with tempfile.TemporaryDirectory(prefix="oocw2v-") as folder:
            self.write(paths, Path(folder), options, format="model")
            with Snapshot(Store(folder)) as made:
                return made.vectors.read(0, len(made.vectors))

    def write(
        self,
        corpus: Any,
        out: Path,
        options: Mapping[str, Any],
        command: Control | None = None,
        **how: Any,
    ) -> dict[str, Any]:
        """`how` is the rest of an `Output`. A `command` has its whole process bounded."""
        resources = Resources.chosen(options)
        budget = budget_for(self._memory, whole_process=bool(command))
        given = self._corpus(corpus, options, budget)
        from oocw2v.embedding import output, run  # these bring in the compiler
        from oocw2v.formats import guarding

        guarding.refuse_precious(self._shown, out)
        with starting.controlled(resources, command) as control:
            job = run.Job(self._model, self._embedder, given, resources, budget, control)
            facts = output.write(job, output.Output(out, **how))
            warn_of_empty(control.progress, facts["empty"], facts["documents"])
        return facts


def warn_of_empty(progress: Progress, empty: int, total: int) -> None:
    if empty:
        progress.warn(f"texts with no known word, whose vectors are zero: {empty:,} of {total:,}")


def are_files(texts: Any) -> bool:
    """Without an `out`, only a `Path` is a file, since any string could be a text."""
    if isinstance(texts, str) and os.path.isfile(texts):  # noqa: PTH113  this one never raises
        raise InputTypeError(
            f"{texts!r} is the name of a file. Pass Path({texts!r}) to embed its documents, or "
            f"[{texts!r}] for that very text"
        )
    if isinstance(texts, os.PathLike):
        return True
    if isinstance(texts, list | tuple) and texts:
        return all(isinstance(each, os.PathLike) for each in texts)
    if hasattr(texts, "columns"):
        raise InputTypeError(
            f"a {type(texts).__name__} is a whole table; pass one column, as in "
            'model.embed(table["text"])'
        )
    if isinstance(texts, Mapping | bytes) or not isinstance(texts, Iterable):
        raise InputTypeError(
            f"embed takes a list of strings or of token lists, not a {type(texts).__name__}"
        )
    return False
