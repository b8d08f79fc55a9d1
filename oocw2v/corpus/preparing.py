"""The stages between reading and training: count, give rows, encode."""

from oocw2v.corpus.chunks import Chunks
from oocw2v.corpus.documents import number_documents
from oocw2v.corpus.encoding import encode
from oocw2v.corpus.numbering import number
from oocw2v.corpus.outcomes import Numbered, Text
from oocw2v.corpus.rare import Collector
from oocw2v.options import Settings
from oocw2v.store.journal import Journal
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary


def prepare(
    journal: Journal,
    chunks: Chunks,
    settings: Settings,
    earlier: Vocabulary | None,
    rare_room: int,
    *,
    whole: bool,
    recount: bool,
    model: Snapshot | None = None,
) -> Text:
    """Save the vocabulary, and leave the encoded corpus in the work array "text".

    The contexts of up to `rare_room` tokens that get no row are left there too.

    The vocabulary is the earlier one and a segment, unless the model is to be `whole`, or a
    `recount` must look among all the earlier keys for some to admit. Documents are
    numbered after those of the earlier `model`.
    """
    work = journal.work
    entry_rows = chunks.rows
    numbered = journal.stage(
        "numbering",
        Numbered,
        lambda: number(
            journal, chunks.dictionaries(), settings, earlier, entry_rows, whole=whole or recount
        ),
    )
    documents = number_documents(journal, chunks, model, whole=whole)
    encoded = encode(
        journal, chunks, entry_rows, work.array("text", "<i4"), Collector(work, rare_room)
    )
    work.discard("chunk-")
    return Text(**vars(numbered), **vars(encoded), **vars(documents), whole=whole)
