"""`FastText` and Facebook's format, as in `gensim.models.fasttext`."""

import codecs
import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oocw2v.base.arrays import Ids
from oocw2v.base.budget import LEAST_TO_TRAIN, Budget
from oocw2v.base.progress import Progress
from oocw2v.errors import ClassifierError, InputError, NotReadyError, UnsupportedError
from oocw2v.formats import exporting, guarding, reading
from oocw2v.formats.fasttext.reading import FastTextFile
from oocw2v.gensim import arguments, notices, utils
from oocw2v.gensim.backing import Backing
from oocw2v.gensim.counting import TrimRule
from oocw2v.gensim.models.callbacks import CallbackAny2Vec
from oocw2v.gensim.models.fasttext_inner import compute_ngrams, compute_ngrams_bytes, ft_hash_bytes
from oocw2v.gensim.models.word2vec import FAST_VERSION, MAX_WORDS_IN_BATCH, Word2Vec
from oocw2v.gensim.notices import warn_deprecated
from oocw2v.gensim.subwords import FastTextKeyedVectors, ft_ngram_hashes
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.temporary import ModelFolder

__all__ = [
    "FAST_VERSION",
    "FastText",
    "FastTextKeyedVectors",
    "compute_ngrams",
    "compute_ngrams_bytes",
    "ft_hash_bytes",
    "ft_ngram_hashes",
    "load_facebook_model",
    "load_facebook_vectors",
    "save_facebook_model",
]


class FastText(Word2Vec, kind=True):
    """`Word2Vec` with n-grams of `min_n` to `max_n` characters, so that any word has a vector."""

    wv: FastTextKeyedVectors

    def __init__(
        self,
        sentences: Iterable[Any] | None = None,
        corpus_file: Any = None,
        sg: int = 0,
        hs: int = 0,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        word_ngrams: int = 1,
        sample: float = 1e-3,
        seed: int | None = 1,
        workers: int = 3,
        min_alpha: float = 0.0001,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int = 5,
        null_word: int = 0,
        min_n: int = 3,
        max_n: int = 6,
        sorted_vocab: int = 1,
        bucket: int = 2_000_000,
        trim_rule: TrimRule | None = None,
        batch_words: int = MAX_WORDS_IN_BATCH,
        callbacks: Iterable[CallbackAny2Vec] = (),
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
        *,
        memory: str | int | None = None,
    ) -> None:
        _refuse_word_ngrams(word_ngrams)
        self.word_ngrams = word_ngrams
        has_ngrams = max_n >= max(1, min_n)
        self.wv = FastTextKeyedVectors(vector_size, min_n, max_n, bucket if has_ngrams else 0)
        super().__init__(
            sentences,
            corpus_file,
            vector_size=vector_size,
            alpha=alpha,
            window=window,
            min_count=min_count,
            max_vocab_size=max_vocab_size,
            sample=sample,
            seed=seed,
            workers=workers,
            min_alpha=min_alpha,
            sg=sg,
            hs=hs,
            negative=negative,
            ns_exponent=ns_exponent,
            cbow_mean=cbow_mean,
            hashfxn=hashfxn,
            epochs=epochs,
            null_word=null_word,
            trim_rule=trim_rule,
            sorted_vocab=sorted_vocab,
            batch_words=batch_words,
            callbacks=callbacks,
            max_final_vocab=max_final_vocab,
            shrink_windows=shrink_windows,
            memory=memory,
        )

    def _options(self) -> dict[str, Any]:
        wv = self.wv
        if not wv.bucket:
            return super()._options()
        return super()._options() | {
            "subwords": arguments.checked("subwords", (max(1, wv.min_n), wv.max_n), "min_n, max_n"),
            "buckets": arguments.checked("buckets", wv.bucket, "bucket"),
        }

    def _locked_rows(self) -> dict[str, Ids]:
        wv = self.wv
        locks = wv.vectors_lockf, wv.vectors_vocab_lockf, wv.vectors_ngrams_lockf
        if any(np.any(each != 1) for each in locks):
            raise UnsupportedError(
                "FastText's rows cannot be locked. To train only new words, save to a directory "
                "and call oocw2v.open(path).update(corpus, freeze_old=True)"
            )
        return {}

    def _take_changes(self) -> None:
        if isinstance(self.wv, FastTextKeyedVectors):
            self.wv.adjust_vectors()
        super()._take_changes()

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_ngrams": [self.wv.min_n, self.wv.max_n, self.wv.bucket]}

    def _restore(self, backing: Backing | None, attributes: dict[str, Any]) -> None:
        ngrams = attributes.pop("_ngrams", None)
        super()._restore(backing, attributes)
        if ngrams:
            self.wv.min_n, self.wv.max_n, self.wv.bucket = ngrams

    def _sizes(self, words: int, table: int) -> dict[str, int]:
        sizes, wv = super()._sizes(words, table), self.wv
        sizes["syn0_vocab"] = sizes.pop("vectors")
        if wv.bucket:
            bags = (ft_ngram_hashes(key, wv.min_n, wv.max_n, wv.bucket) for key in wv.index_to_key)
            sizes["syn0_ngrams"] = 4 * wv.bucket * self.vector_size
            sizes["buckets_word"] = 64 + sum(100 + 4 * len(bag) for bag in bags)
        return sizes

    @classmethod
    def load_fasttext_format(cls, model_file: Any, encoding: str = "utf8") -> "FastText":
        """An older name of `load_facebook_model`."""
        warn_deprecated("load_fasttext_format", "load_facebook_model")
        return load_facebook_model(model_file, encoding)


def _refuse_word_ngrams(word_ngrams: int) -> None:
    if word_ngrams != 1:
        raise UnsupportedError("word_ngrams must be 1; for no character n-grams, pass max_n=0")


def load_facebook_model(
    path: Any, encoding: str = "utf-8", *, memory: str | int | None = None
) -> FastText:
    """A `.bin` of fastText's, which can be trained further. It is read within `memory`."""
    from oocw2v.formats.importing import import_opened  # brings in the compiler

    budget, folder = Budget(memory), ModelFolder()
    budget.require(LEAST_TO_TRAIN, "to import")
    opened = _opened(os.path.expanduser(path), encoding, budget.total)  # noqa: PTH111
    try:
        import_opened(Store(folder.path), opened, Control(), memory=budget.total)
    except ClassifierError as error:
        raise UnsupportedError(str(error)) from None
    backing = Backing(folder.path, folder, memory)
    attributes = arguments.attributes_of(backing.snapshot.settings)
    for name in ("alpha", "min_alpha_yet_reached", "ns_exponent"):  # the file has none of these
        del attributes[name]
    totals = {"corpus_total_words": backing.snapshot.generation["tokens"], "memory": memory}
    model = object.__new__(FastText)
    model._restore(backing, attributes | totals)
    return model


@contextlib.contextmanager
def _opened(path: str, encoding: str, memory: int) -> Iterator[FastTextFile]:
    with reading.opened(path, None, memory, Progress().warn) as file:
        if not isinstance(file, FastTextFile):
            raise InputError(f"{path} is no fastText model; try KeyedVectors.load_word2vec_format")
        file.encoding = codecs.lookup(encoding).name
        yield file


def load_facebook_vectors(
    path: Any, encoding: str = "utf-8", *, memory: str | int | None = None
) -> FastTextKeyedVectors:
    """The `wv` of `load_facebook_model`."""
    return load_facebook_model(path, encoding, memory=memory).wv


def save_facebook_model(
    model: FastText,
    path: Any,
    encoding: str = "utf-8",
    lr_update_rate: int = 100,
    word_ngrams: int = 1,
) -> None:
    """Write a `.bin` that fastText opens, to a path or an open file."""
    _refuse_word_ngrams(word_ngrams)
    if codecs.lookup(encoding).name != "utf-8":
        raise UnsupportedError("n-grams are hashed in UTF-8, so save with encoding='utf-8'")
    notices.without_effect(lr_update_rate=lr_update_rate != 100)
    model._take_changes()
    if not model._backing:
        raise NotReadyError("there is nothing to save; call build_vocab and train")
    snapshot, budget = model._backing.with_settings(model._options()), Budget(model.memory)
    request = exporting.Request("fasttext", None, "float32", False, None, False)
    is_path = not hasattr(path, "write")
    if is_path and Path(path).suffix not in (".bz2", ".gz", ".xz"):
        exporting.export(snapshot, Path(path).expanduser(), None, request, budget)
        return
    if is_path:
        guarding.refuse_precious(snapshot, Path(path).expanduser())
    folder = ModelFolder()
    exporting.export(snapshot, folder.path, None, request, budget)
    with folder.path.open("rb") as plain, utils.writing(path) as file:
        shutil.copyfileobj(plain, file)
