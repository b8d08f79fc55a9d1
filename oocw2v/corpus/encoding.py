"""The corpus as one array of rows, with -1 after each sentence, or -2 less its document's row."""

from dataclasses import dataclass

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray, read_padded
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus.chunks import Chunks
from oocw2v.corpus.rare import Collector
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store.journal import Journal


@dataclass
class Encoded:
    tokens: int = 0
    neighbours: int = 0  # tokens that follow another in a sentence
    # At the end of the text is what the model had already, if it is to be trained on again.
    tokens_again: int = 0
    positions_again: int = 0


@compiled(writes("int32"), reads("int32"), INT, writes("int32", 2))
def _to_rows(ids: Array, rows: Array, last: int, left_out: Array) -> tuple[int, int, int, int]:
    """In place, leaving out keys that have no row and sentences that are then empty.

    `left_out` gets the place and the id of each such key that has a context.
    """
    size = tokens = neighbours = rare = rare_before = 0
    for each in ids:
        row = each if each < 0 else rows[each]
        if row >= 0 or (each < 0 and last >= 0):
            tokens += row >= 0
            neighbours += row >= 0 and last >= 0
            ids[size] = last = row
            size += 1
            rare_before = rare
        elif each < 0:
            rare = rare_before
        else:
            left_out[rare, 0], left_out[rare, 1] = size, each
            rare += 1
    return size, tokens, neighbours, rare


def encode(
    journal: Journal, chunks: Chunks, rows: DiskArray, out: DiskArray, rare: Collector
) -> Encoded:
    """`rows` has the row of each entry of the chunks' dictionaries."""
    records, new = chunks.records(), len(chunks.new())
    totals = journal.cursor("encoding", Encoded)
    for number in journal.steps("encoding", len(records), "encoding"):
        ids = chunks.ids.read(*records["ids"][number].tolist())
        last = int(read_padded(out, len(out) - 1, len(out), SENTENCE_END)[0])
        entry_rows = rows.read(*records["counts"][number].tolist())
        refuse_strays(ids, SENTENCE_END, len(entry_rows), chunks.ids.path)
        chunks.name_sentences(number, ids)
        left_out = np.empty((len(ids), 2), np.int32)
        size, tokens, neighbours, count = _to_rows(ids, entry_rows, last, left_out)
        out.append(ids[:size])
        places, chosen = left_out[: min(count, rare.room)].T
        if len(places) and number < new:
            rare.add(
                ids[:size],
                places,
                chunks.keys.read_bytes(*records["keys"][number].tolist()),
                chosen,
            )
        totals.tokens += tokens
        totals.neighbours += neighbours
        if number >= new:
            totals.tokens_again += tokens
            totals.positions_again += size
    return totals
