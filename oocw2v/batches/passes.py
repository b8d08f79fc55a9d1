"""One pass of each feed, put together from its steps. These pickle, for worker processes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oocw2v.base.arrays import Ids
from oocw2v.base.disk import Computed, Readable
from oocw2v.base.draws import key_for
from oocw2v.base.progress import Progress
from oocw2v.batches import pairs, rows, sequences
from oocw2v.batches.iterating import Batch
from oocw2v.corpus import chunks
from oocw2v.keywords import refuse_unknown
from oocw2v.options import Settings
from oocw2v.sources import documents
from oocw2v.sources.corpus import Corpus
from oocw2v.store.snapshot import Snapshot


class Text:
    """A corpus, as a model reads it."""

    def __init__(
        self, model: Snapshot, corpus: Any, options: Mapping[str, Any], allowed: type
    ) -> None:
        refuse_unknown(options, allowed)
        self.model, self._corpus = model, corpus
        usual = model.settings.for_new_data()
        if not usual.negative:  # pairs come with negatives, even from a model that used none
            usual = usual.replace(negative=Settings().negative)
        self.settings = usual.changed(options)
        self._function = options.get("tokenizer")  # released pickles have it by this name
        self.repeatable = self._opened().repeatable or not isinstance(corpus, Iterator | str)

    def _opened(self) -> Corpus:
        return Corpus(self._corpus, self.settings, self._function or self.settings.tokenizer)

    def rows(self, *, whole_texts: bool, unseen: deque[bytes] | None = None) -> Iterator[Ids]:
        """The corpus as rows. With `whole_texts`, a record is one sentence, whatever its lines.

        `unseen` is as for `rows.as_rows`.
        """
        corpus, tokenizer = self._opened(), self.settings.tokenizer
        if whole_texts:
            records = map(documents.as_one_sentence, corpus.records())
            pieces = documents.pieces_of(records, tokenizer)
        elif corpus.is_log:
            from oocw2v.corpus.events import sessions  # compiles what text has no use for

            pieces = sessions.pieces_of(corpus, self.model)
        else:
            pieces = (piece for source in corpus for piece in source.pieces())
        text = chunks.gathered(pieces, corpus.notes)
        unknown = known = 0
        for chunk in rows.as_rows(self.model, text, tokenizer, unseen):
            unknown += int(np.count_nonzero(chunk == rows.UNKNOWN))
            known += int(np.count_nonzero(chunk >= 0))
            yield chunk
        if unknown > known and unseen is None:
            share = unknown / (unknown + known)
            Progress().warn(
                f"{share:.0%} of the tokens are not in the model; token lists are taken verbatim"
            )
        for line in corpus.notes.lines():
            Progress().warn(line)


@dataclass
class Pairs:
    """The passes of `Model.pairs`."""

    text: Text
    batch_size: int
    shuffle: int
    shrink_windows: bool

    def __call__(self, epoch: int) -> Iterator[Callable[[], Batch]]:
        model, settings = self.text.model, self.text.settings
        counts: Readable = model.vocabulary.counts
        if not model.generation["tokens"]:  # imported vectors have no counts
            counts = Computed(counts.dtype, len(counts), lambda start, end: np.ones(end - start))
            settings = settings.replace(sample=0)
        sampler = pairs.Sampler(counts, settings, self.shrink_windows, epoch)
        found = sampler.pairs(self.text.rows(whole_texts=False))
        return sampler.batches(sampler.shuffled(found, self.shuffle), self.batch_size)


@dataclass
class Sequences:
    """The passes of `Model.sequences`."""

    text: Text
    batch_size: int
    shuffle: int
    bucket: bool
    max_length: int | None
    keep_unknown: bool
    labels: Iterable[Any] | None

    def __call__(self, epoch: int) -> Iterator[Callable[[], Batch]]:
        random = np.random.default_rng(key_for(self.text.settings.seed, "sequences", epoch))
        model = self.text.model
        vectors = sequences.TokenVectors(model)
        if model.settings.subwords:  # so that no key is unknown
            unseen = deque[bytes]()
            chunks = self.text.rows(whole_texts=True, unseen=unseen)
            texts = sequences.with_unseen(chunks, unseen, self.max_length)
        else:
            chunks = self.text.rows(whole_texts=True)
            texts = map(
                sequences.Tokens, sequences.texts_in(chunks, self.max_length, self.keep_unknown)
            )
        mixed = sequences.shuffled(sequences.labelled(texts, self.labels), self.shuffle, random)
        return sequences.batches(vectors, mixed, self.batch_size, self.bucket, random)
