"""The arrays that a model keeps for each pass, and what `extract` keeps of them."""

import itertools

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray, Readable
from oocw2v.corpus.phrases import counting
from oocw2v.store.journal import Journal
from oocw2v.store.keys import END, key_batches
from oocw2v.store.phrases import JOINER, PHRASE, PhraseSet, as_stored, hash_of
from oocw2v.store.sorting import Order, Sorter

BATCH_BYTES = 1 << 18  # of keys


def totals_name(number: int) -> str:
    return f"phrase-totals-{number}"


def _distinct(phrases: Array) -> Array:
    return np.unique(phrases, axis=0)


def phrase_order() -> Order:
    return Order(PHRASE, counting.hashes_of, _distinct, counting.ENTRIES_AT_ONCE, "merging")


def leading_to(journal: Journal, name: str, keys: DiskArray, passes: list[PhraseSet]) -> Readable:
    """The phrases of the first of these passes that are among the keys, or are part of one."""
    sorter = Sorter(journal, name, phrase_order(), counting.FAN_IN)
    for batch in key_batches(keys, BATCH_BYTES, sorter.done):
        wanted = {key.decode() for key in batch.split(END) if JOINER.encode() in key}
        for phrases in reversed(passes):
            found = _halves_of(list(wanted), phrases)
            wanted.update(*found)
        journal.progress.update("choosing phrases", sorter.done / len(keys))
        sorter.add(_distinct(as_stored(found)), sorter.done + len(batch))
    out = journal.work.array(name, PHRASE)
    for items in sorter.result():
        out.append(items)
    return out


def _halves_of(keys: list[str], phrases: PhraseSet) -> list[tuple[str, str]]:
    """Each way in which one of these keys is a phrase."""
    hashes = [hash_of(key).value for key in keys]
    known = set(phrases.among(np.array(hashes, np.uint64))[:, 0].tolist())
    splits = [
        (key[:at], key[at + 1 :])
        for key, hashed in zip(keys, hashes, strict=True)
        if hashed in known
        for at, letter in enumerate(key)
        if letter == JOINER
    ]
    return list(itertools.compress(splits, phrases.has(splits)))
