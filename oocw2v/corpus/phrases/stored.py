"""The arrays that a model keeps for each pass, and what `extract` keeps of them."""

import re

from oocw2v.corpus.phrases import counting
from oocw2v.store.phrases import PHRASE, in_order
from oocw2v.store.sorting import Order


def counts_name(number: int) -> str:
    return f"phrase-counts-{number}"


def totals_name(number: int) -> str:
    return f"phrase-totals-{number}"


def order_of(name: str) -> Order | None:
    """For an array whose segments are each sorted."""
    if re.fullmatch(r"phrases-\d+", name):
        return Order(PHRASE, counting.hashes_of, in_order, counting.ENTRIES_AT_ONCE, "merging")
    return counting.count_order() if name.startswith("phrase-counts-") else None
