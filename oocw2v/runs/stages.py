"""A run from its checkpoint to a published generation: each stage in turn."""

import copy
import itertools
import math
from typing import Any

import numpy as np

from oocw2v import methods
from oocw2v.base.budget import Budget
from oocw2v.base.disk import batches, free_bytes
from oocw2v.base.units import show_size
from oocw2v.corpus import ledger
from oocw2v.corpus.preparing import prepare
from oocw2v.corpus.reading import Reader
from oocw2v.errors import InputError, StoreError
from oocw2v.methods.common.method import Method, Prepared, prepared_data
from oocw2v.options import Settings
from oocw2v.paging.shards import Shards
from oocw2v.runs import loop
from oocw2v.runs.machine import Trainer
from oocw2v.sources.corpus import Corpus
from oocw2v.store import files
from oocw2v.store.journal import Journal, State
from oocw2v.store.records import Generation, timestamp
from oocw2v.store.snapshot import Snapshot, insist_on_whole
from oocw2v.store.tables import empty_table


def stored_ledger(snapshot: Snapshot | None) -> Any:
    if not snapshot or "ledger" not in snapshot.generation["arrays"]:
        return np.zeros(0, ledger.RECORD)
    with files.open_array(snapshot.store, snapshot.generation["arrays"]["ledger"]) as array:
        return array.read()


class Run:
    def __init__(
        self, journal: Journal, trainer: Trainer, budget: Budget, earlier: Snapshot | None
    ) -> None:
        self._journal, self._trainer, self._budget, self._earlier = (
            journal,
            trainer,
            budget,
            earlier,
        )
        self._settings = Settings(**journal.state["settings"])
        self._history = earlier.generation["history"] if earlier else []
        self._reader = Reader(journal, ledger.Known(stored_ledger(earlier)), len(self._history))

    def go(self, corpus: Corpus | None) -> bool:
        """`corpus` may be None once it has been read. False if it gave the model nothing new."""
        journal = self._journal
        read = self._read(corpus)
        if not read["tokens"]:
            if not self._earlier:
                why = "".join(f"; {note}" for note in read["notes"])
                raise InputError(
                    f"the corpus is empty: {_names(journal.state)} holds no words{why}"
                )
            return False
        if earlier := self._earlier:
            journal.stage("checked", lambda: self._check_earlier(earlier))
        known = self._earlier.vocabulary if self._earlier else None
        chunks = self._reader.chunks
        prepared = journal.stage("text", lambda: prepare(journal, chunks(), self._settings, known))
        if not prepared["neighbours"] and not self._earlier:
            raise InputError(
                "no line has two words that reach --min-count, so there are no pairs to learn. "
                "Put a whole sentence or session on each line, or lower --min-count"
            )
        with prepared_data(journal, self._earlier) as data:
            journal.stage("room", lambda: self._check_room(data))
            method = methods.load(self._settings.method)(journal, data)
            cursor = self._train(method)
            self._publish(method, cursor, read, prepared)
        return True

    def _read(self, corpus: Corpus | None) -> dict[str, Any]:
        journal = self._journal
        if journal.has_result("reading") and corpus:
            ledger.confirm(corpus, self._reader.ledger.read(), and_no_more=True)

        def read() -> dict[str, Any]:
            assert corpus
            with self._trainer.counters(journal) as (pool, workers):
                return self._reader.read(corpus, self._settings.tokenizer, pool, workers)

        return journal.stage("reading", read)

    def _check_earlier(self, earlier: Snapshot) -> None:
        insist_on_whole(earlier.store, earlier.name)  # or damage would get new checksums
        now, then = self._settings, Settings(**self._history[-1]["settings"])
        if now.min_count < then.min_count or (now.max_vocab or math.inf) > (
            then.max_vocab or math.inf
        ):
            self._journal.progress.warn(
                "--min-count or --max-vocab now admits keys that were left out before; those that "
                "the new text lacks get a row with a random vector, until an update brings them"
            )

    def _check_room(self, data: Prepared) -> None:
        """Refuse now, rather than after hours of training, what certainly cannot be saved."""
        layouts = methods.load(self._settings.method).tables(self._settings)
        model = 4 * len(data.counts) * sum(layout.width for layout in layouts.values())
        paged = model > self._budget.total
        copies = 1 + (paged and not self._journal.resources.scratch)
        needed = model * copies + 4 * len(data.text)
        if needed > (free := free_bytes(self._journal.store.work)):
            raise StoreError(
                f"{self._journal.store.path} needs about {show_size(needed)} of disk and "
                f"{show_size(free)} is free. Make room and run the same command again; "
                "or drop the run with `oocw2v clean --unfinished`, and raise --min-count"
            )

    def _train(self, method: Method) -> State:
        journal, settings = self._journal, self._settings
        stored = self._earlier.generation["tables"] if self._earlier else {}
        records = {
            name: copy.deepcopy(stored.get(name) or empty_table(layout.width))
            for name, layout in method.layouts.items()
        }
        cursor = journal.cursor(
            "training", tables=records, done=loop.new_progress(), round=None, finished=False
        )
        method.begin(cursor["tables"])
        tables = {
            name: Shards(
                journal.store, name, cursor["tables"][name], layout, method.rows, settings.seed
            )
            for name, layout in method.layouts.items()
        }

        self._trainer.train(journal, method, tables, cursor)
        return cursor

    def _publish(self, method: Method, cursor: State, read: State, prepared: State) -> None:
        journal, done = self._journal, cursor["done"]
        before: Any = self._earlier.generation if self._earlier else {"words": 0, "tokens": 0}
        kept = method.finish(cursor["tables"])
        old, new = stored_ledger(self._earlier), self._reader.ledger
        records = itertools.chain([old], (part for _, part in batches(new)))
        sources = files.save_array(journal.store, "ledger", new.dtype, len(old) + len(new), records)
        entry = {
            "kind": journal.state["kind"],
            "date": timestamp(),
            "settings": self._settings.stored(),
            "data": _names(journal.state),
            "backend": journal.control.backend,
            "seconds": journal.seconds(),
            **read,
            "words": prepared["words"],
            "added": prepared["words"] - before["words"],
            "distinct": prepared["distinct"],
            "under_min_count": read["tokens"] - prepared["tokens"],
            "replayed": done["offered"] - prepared["tokens"] * len(done["epochs"]),
            "subsampled": done["dropped"],
            "trained": done["offered"] - done["dropped"],
            "examples": sum(examples for _, examples in done["epochs"]),
            "losses": [loss / max(1, examples) for loss, examples in done["epochs"]],
            "pages": done["pages"],
            "curve": [
                [
                    round(share, 5),
                    round(loss / max(1, examples), 5),
                    round(tokens / seconds),
                    resident,
                ]
                for share, loss, examples, tokens, seconds, resident in done["curve"]
            ],
        }
        if entry["examples"] < min(entry["subsampled"], 100_000) // 5:
            journal.progress.warn(
                f"only {entry['examples']:,} examples were trained, so the vectors mean little. "
                "For a small corpus or vocabulary, pass --sample 0 and more --epochs"
            )
        arrays = before.get("arrays", {}) | kept | {"ledger": sources}
        generation = Generation(
            settings=before.get("settings", entry["settings"]),
            words=prepared["words"],
            tokens=before["tokens"] + read["tokens"],
            vocabulary=prepared["vocabulary"],
            tables=cursor["tables"],
            vectors=method.served,
            arrays=arrays,
            history=[*self._history, entry],
        )
        journal.work.close()
        journal.store.publish(journal.state["run"], generation)


def _names(state: State) -> str:
    names = state["names"]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
