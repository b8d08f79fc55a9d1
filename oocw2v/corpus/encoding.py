"""The corpus as one array of rows, with -1 after each sentence."""

from dataclasses import dataclass

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray, read_padded
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus.chunks import Chunks
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store.journal import Journal


@dataclass
class Encoded:
    tokens: int = 0
    neighbours: int = 0  # tokens that follow another in a sentence
    # At the end of the text is what the model had already, if it is to be trained on again.
    tokens_again: int = 0
    positions_again: int = 0


@compiled(writes("int32"), reads("int32"), INT)
def _to_rows(ids: Array, rows: Array, last: int) -> tuple[int, int, int]:
    """In place, leaving out keys that have no row and sentences that are then empty."""
    size = tokens = neighbours = 0
    for each in ids:
        row = SENTENCE_END if each == SENTENCE_END else rows[each]
        if row >= 0 or (each == SENTENCE_END and last >= 0):
            tokens += row >= 0
            neighbours += row >= 0 and last >= 0
            ids[size] = last = row
            size += 1
    return size, tokens, neighbours


def encode(journal: Journal, chunks: Chunks, rows: DiskArray, out: DiskArray) -> Encoded:
    """`rows` has the row of each entry of the chunks' dictionaries."""
    records, new = chunks.records(), len(chunks.new())
    totals = journal.cursor("encoding", Encoded)
    for number in journal.steps("encoding", len(records), "encoding"):
        ids = chunks.ids.read(*records["ids"][number].tolist())
        last = int(read_padded(out, len(out) - 1, len(out), SENTENCE_END)[0])
        entry_rows = rows.read(*records["counts"][number].tolist())
        refuse_strays(ids, SENTENCE_END, len(entry_rows), chunks.ids.path)
        size, tokens, neighbours = _to_rows(ids, entry_rows, last)
        out.append(ids[:size])
        totals.tokens += tokens
        totals.neighbours += neighbours
        if number >= new:
            totals.tokens_again += tokens
            totals.positions_again += size
    return totals
