"""Which of a model's arrays have segments that are each sorted, and cannot just be joined."""

from oocw2v.corpus import ledger
from oocw2v.store import multimap
from oocw2v.store.sorting import Order


def order_of(name: str) -> Order | None:
    if name == ledger.INDEX:
        return multimap.order()
    if name.startswith(("phrases-", "phrase-counts-")):
        from oocw2v.corpus.phrases import counting, stored  # brings in the compiler

        return stored.phrase_order() if name.startswith("phrases-") else counting.count_order()
    return None
