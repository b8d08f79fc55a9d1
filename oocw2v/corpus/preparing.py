"""The stages between reading and training: count, give rows, encode."""

from oocw2v.base.disk import batches
from oocw2v.corpus import admission
from oocw2v.corpus.chunks import Chunks
from oocw2v.corpus.encoding import encode
from oocw2v.corpus.merging import Merger
from oocw2v.corpus.outcomes import Numbered, Text
from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.store.journal import Journal
from oocw2v.store.vocabulary import Index, Vocabulary, save_vocabulary


def prepare(
    journal: Journal, chunks: Chunks, settings: Settings, earlier: Vocabulary | None
) -> Text:
    """Save the vocabulary, and leave the encoded corpus in the work array "text"."""
    work = journal.work
    entry_rows = work.array("chunk-rows", "<i4")

    def number() -> Numbered:
        merger = Merger(journal, chunks.dictionaries(), earlier.index if earlier else None)
        index = merger.index._replace(rows=work.array("merge-rows", "<i4"))
        keys, counts = work.array("merge-row-keys", "u1"), work.array("merge-row-counts", "<i8")

        journal.once("merged", lambda: None)  # a stop during admission drops what is unsaved

        def admit() -> int:
            if earlier:
                keys.extend(earlier.keys.blob)
            return admission.admit(
                journal, merger.index, settings, len(earlier or ()), keys, index.rows
            )

        words = journal.state.words = journal.stage("admission", int, admit)
        if not words:
            raise _no_words(index, settings)
        admission.counts_by_row(journal, index, words, counts)
        merger.carry_back(index.rows, entry_rows)
        vocabulary = save_vocabulary(journal.store, work, keys, counts, index)
        distinct = len(index.counts)
        work.discard("merge-")
        return Numbered(words, distinct, vocabulary)

    numbered = journal.stage("numbering", Numbered, number)
    encoded = encode(journal, chunks, entry_rows, work.array("text", "<i4"))
    work.discard("chunk-")
    return Text(**vars(numbered), **vars(encoded))


def _no_words(index: Index, settings: Settings) -> InputError:
    most = max(int(counts.max()) for _, counts in batches(index.counts))
    return InputError(
        f"no word reaches --min-count {settings.min_count}: the commonest of "
        f"{len(index.counts):,} occurs {most} time{'s' * (most != 1)}. "
        "Lower --min-count, or add text"
    )
