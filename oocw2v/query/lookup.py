"""From what a user typed to a row."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from oocw2v.errors import InputTypeError, MissingKeyError
from oocw2v.sources.rules import spell
from oocw2v.sources.splitting import sentences_of
from oocw2v.store.compact import compact_dtype
from oocw2v.store.ngrams import NgramRows, has_ngrams
from oocw2v.store.phrases import JOINER, join_phrases, was_counted
from oocw2v.store.snapshot import Snapshot

Key = str | int | np.integer[Any]


def as_key(key: Any) -> str:
    """An integer is its decimal string, as it is in training."""
    if isinstance(key, str):
        return key
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return str(int(key))
    raise InputTypeError(
        f"a key is a string or an integer, not the {type(key).__name__} {key!r:.40}. "
        "For row numbers use model.rows([...]), and for many keys model.lookup([...])"
    )


def respelt(model: Snapshot, key: str) -> str:
    """The key as the model would have written it, had it been in a text."""
    if model.shows_documents:
        return key.removeprefix("./")  # as a shell completes a path
    tokenizer = model.settings.tokenizer
    if model.settings.phrases:
        words = _words_in(key, tokenizer)
        if len(words) > 1:
            return JOINER.join(words)
    return spell(key, tokenizer)


def spelt_for_ngrams(model: Snapshot, key: str) -> str:
    """As `respelt`, but `covid-19` stays whole, as in fastText, unless it holds a phrase."""
    tokenizer = model.settings.tokenizer
    if model.settings.phrases and len(key.split()) == 1:
        words = _words_in(key, tokenizer)
        if join_phrases(model, words) == words:
            return spell(key, tokenizer)
    return respelt(model, key)


def _words_in(key: str, tokenizer: str) -> list[str]:
    return [word for line in sentences_of(key, tokenizer) for word in line]


def find(model: Snapshot, given: Any) -> int:
    """The row of the key as given, or as the model's tokeniser would write it; else -1."""
    key = as_key(given)
    row = model.vocabulary.row(key)
    if row >= 0:
        return row
    spelt = respelt(model, key)
    return -1 if spelt == key else model.vocabulary.row(spelt)


def ngrams_of(model: Snapshot) -> NgramRows | None:
    """What gives a vector to a word outside the vocabulary, if anything does."""
    return NgramRows(model) if has_ngrams(model) else None


def missing_key(model: Snapshot, given: Any) -> MissingKeyError:
    key = as_key(given)
    why = _why_no_document(model, key) if model.shows_documents else _why_missing(model, key)
    if not isinstance(given, str):
        why = f"an integer is a key here, and row numbers go to model.rows([...]); {why}"
    return MissingKeyError(f"{key!r} is not in {model.store.path}: {why}")


def _why_no_document(model: Snapshot, key: str) -> str:
    near = [each for each in model.vocabulary.nearby(key) if len(each) <= 200]
    close = difflib.get_close_matches(key[:200], near, 1, 0.7) or [model.vocabulary.key(0)]
    return f"no document has that key; one is {close[0][:200]!r}"


def _why_missing(model: Snapshot, key: str) -> str:
    vocabulary, settings = model.vocabulary, model.generation["history"][-1]["settings"]
    spelt = respelt(model, key)
    seen = vocabulary.count(key) or vocabulary.count(spelt)
    reason = f"seen {seen:,} time{'s' * (seen != 1)}" if seen else "never seen"
    if not seen and spelt.count(JOINER) > key.count(JOINER):
        parts = join_phrases(model, _words_in(key, model.settings.tokenizer))
        reason = f"never seen as one phrase (the model reads it as {' '.join(parts)!r:.200})"
    elif not seen and was_counted(model, spelt):
        reason = "seen only as part of a phrase"
    if not seen and compact_dtype(model.generation):
        reason += ", or left out when the model was extracted"
    elif seen and seen < settings["min_count"]:
        reason += f"; min_count is {settings['min_count']}"
    elif seen:
        reason += f"; max_vocab is {settings['max_vocab']}"
    # Neighbours in byte order catch a wrong ending; swaps and omissions are tried outright.
    cuts = range(len(spelt) * (len(spelt) <= 40))
    guesses = {
        *vocabulary.nearby(spelt),
        *(spelt[:i] + spelt[i + 1 :] for i in cuts),
        *(spelt[:i] + spelt[i + 1 : i + 2] + spelt[i] + spelt[i + 2 :] for i in cuts),
    }
    known = sorted(guess for guess in guesses if len(guess) <= 80 and vocabulary.row(guess) >= 0)
    joined = JOINER.join(key.split())
    cases = key.lower(), key.title(), joined, joined.lower(), joined.title()
    close = [case for case in cases if vocabulary.row(case) >= 0][:1]
    close = close or difflib.get_close_matches(spelt, known, 3, 0.7)
    return reason + (f". Did you mean {' or '.join(map(repr, close))}?" if close else "")


def distinct_rows(model: Snapshot, keys: Iterable[Key], missing: list[str]) -> Iterator[int]:
    """The keys' rows, each at its first mention. Unknown keys go into `missing`."""
    seen = bytearray(len(model.vectors) // 8 + 1)
    for key in keys:
        row = find(model, key)
        if row < 0:
            missing.append(as_key(key))
        elif not seen[row >> 3] >> (row & 7) & 1:
            seen[row >> 3] |= 1 << (row & 7)
            yield row


def counted_keys(model: Snapshot, limit: int | None) -> Iterator[dict[str, int]]:
    """The first `limit` keys in row order with their counts, a batch at a time."""
    vocabulary, first = model.vocabulary, 0
    for keys in vocabulary.batches():
        if limit is not None:
            keys = keys[: limit - first]
        if not keys:
            return
        counts = vocabulary.counts.read(first, first + len(keys))
        yield dict(zip(keys, counts.tolist(), strict=True))
        first += len(keys)
