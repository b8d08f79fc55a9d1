"""Workers read and count the files: small ones in groups, and a large plain one in stretches."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import xxhash

from oocw2v.base.arrays import spans
from oocw2v.base.budget import LEAST_FOR_PARQUET
from oocw2v.base.disk import replace_file
from oocw2v.base.workspace import first_damaged, saved_length
from oocw2v.corpus import chunks, ledger
from oocw2v.corpus.reading import Cursor, Reader
from oocw2v.errors import InputError, NotFoundError
from oocw2v.runs.cluster import parts, worker
from oocw2v.runs.cluster.crew import Crew
from oocw2v.runs.cluster.parts import Part
from oocw2v.sources import stretches
from oocw2v.sources.corpus import Corpus, File, Reading, Source, absolute
from oocw2v.sources.finding import Found
from oocw2v.sources.notes import Notes
from oocw2v.store.journal import Journal
from oocw2v.store.records import Checkpoint
from oocw2v.store.snapshot import Snapshot

PORTIONS = 256  # of a corpus, unless they would be smaller or larger than these:
LEAST_BYTES, MOST_BYTES = 4 << 20, 256 << 20
MOST_FILES = 4096  # in a portion
WAVE = 4  # groups or large files for each worker, between two joins
_LEDGER = ("ledger", "ledger-added", "ledger-pairs")


class _Named(NamedTuple):
    """A file, as any machine can look for it."""

    found: Found
    name: str
    stamp: int


class _Portion(NamedTuple):
    number: int  # tells apart a file that is given twice
    files: list[_Named]
    stretch: tuple[int, int] | None = None
    counts: bool = True  # or else it is only entered in the ledger, which hashes it from end to end


@dataclass
class _Outcome:
    part: Part
    cursor: Cursor
    said: list[tuple[str, bool]]
    is_new: bool = False  # or else it comes from a receipt


def read(crew: Crew, corpus: Corpus, earlier: Snapshot | None) -> bool:
    """As far as the workers can see the corpus. Returns whether that was to its end."""
    journal = crew.journal
    cursor = journal.cursor("reading", Cursor)
    if not corpus.paths or corpus.is_log or corpus.reading.function or cursor.partial[0]:
        return False
    reader, sources = Reader.for_run(journal, earlier), iter(corpus)
    ledger.confirm(sources, reader.finished(), and_no_more=False)
    size = max(LEAST_BYTES, min(MOST_BYTES, corpus.size // PORTIONS))
    plans, read_all = _plans(sources, size, reader.recalls), True
    while read_all and (wave := list(itertools.islice(plans, WAVE * len(crew.workers())))):
        read_all = _read_wave(crew, wave, corpus)
        journal.tick()
    parts.remove_all(journal.store)
    journal.work.sync()
    journal.work.close()  # its arrays have grown
    return read_all


def _plans(
    sources: Iterator[Source], size: int, is_known: Callable[[Source], bool]
) -> Iterator[list[_Portion]]:
    """The portions of each group of files, or of each file that is cut."""
    group, group_bytes, number = list[_Named](), 0, 0
    for number, source in enumerate(sources):
        assert isinstance(source, File)
        found = source.found._replace(path=absolute(source.found.path))
        file = _Named(found, source.name, source.stamp)
        is_cut = source.size > 2 * size and not is_known(source) and stretches.can_be_cut(source)
        is_full = group_bytes + source.size > size or len(group) >= MOST_FILES
        if group and (is_full or not source.stamp):
            yield [_Portion(number, group)]
            group, group_bytes = [], 0
        if is_cut:
            cuts = (_Portion(number, [file], span) for span in spans(source.size, size))
            yield [_Portion(number, [file], counts=False), *cuts]
        else:
            group.append(file)
            group_bytes += source.size
    if group:
        yield [_Portion(number + 1, group)]


def _read_wave(crew: Crew, wave: list[list[_Portion]], corpus: Corpus) -> bool:
    """Returns whether the workers could read all of it."""
    journal = crew.journal
    kind, again, only = journal.state.kind, journal.state.again, journal.state.only
    state = Checkpoint(journal.state.run, kind, journal.state.settings, again=again, only=only)
    cursor, outcomes, unread = journal.cursor("reading", Cursor), list[_Outcome](), None
    results = _counted(crew, state, itertools.chain.from_iterable(wave))
    for plan in wave:
        own = [next(results) for _ in plan]
        first, whole = own[0], plan[0]._replace(counts=True)
        if len(plan) > 1 and (not all(own) or (first and _has_old_text(first.cursor))):
            own = list(_counted(crew, state, [whole]))
        if not all(own):
            unread = whole.files[0].name
            break
        outcomes += filter(None, own)
        tokens = cursor.tokens + sum(each.cursor.tokens for each in outcomes)
        journal.progress.update("reading", corpus.passed / max(1, corpus.size), tokens)
    done = saved_length(journal.state.files, chunks.RECORDS)
    parts.join(crew, [each.part for each in outcomes])
    journal.has_receipts = False  # their parts are gone
    for each in outcomes:
        cursor.add(each.cursor, done // chunks.RECORD.itemsize)
        done += each.part.sizes.get(chunks.RECORDS, 0)
        crew.pass_on(each.said)
    if unread:
        journal.progress.say(f"the workers cannot read {unread}, so this machine reads the rest")
    return not unread


def _counted(
    crew: Crew, state: Checkpoint, portions: Iterable[_Portion]
) -> Iterator[_Outcome | None]:
    """Once a portion is newly counted the run may stop, since the next run would get further."""
    for outcome in crew.map(crew.call(_count, state, each) for each in portions):
        if outcome and outcome.is_new:
            crew.journal.has_receipts = True
        crew.poll()
        yield outcome


def _has_old_text(cursor: Cursor) -> bool:
    return bool(cursor.repeats or cursor.grown)


def _count(order: worker.Order, state: Checkpoint, portion: _Portion) -> _Outcome | None:
    """None if that fails. The client then tries, and can say just what is wrong."""
    with worker.working(order) as here:
        name = xxhash.xxh3_64_hexdigest(ascii(portion).encode())
        receipt = here.store.work / parts.FOLDER / f"{name}.json"
        with contextlib.suppress(OSError, ValueError):  # a run that was stopped may have left it
            outcome = msgspec.convert(json.loads(receipt.read_bytes()), _Outcome)
            if not first_damaged(outcome.part.folder(here.store), outcome.part.files):
                return outcome
        try:
            outcome = _count_anew(here, state, portion)
        except (InputError, NotFoundError):
            return None
        replace_file(receipt, json.dumps(outcome, default=vars).encode())
        outcome.is_new = True
        return outcome


def _count_anew(here: worker.Worker, state: Checkpoint, portion: _Portion) -> _Outcome:
    corpus, part, said = _Files(here, portion.files), Part.new(), worker.Said()
    journal = here.journal(state, said)
    with contextlib.ExitStack() as stack:
        journal.work = stack.enter_context(part.filling(here.store))
        pool, threads = stack.enter_context(here.counters())
        if portion.stretch:
            _count_stretch(journal, corpus.files[0], portion.stretch, pool, threads)
        else:
            earlier = stack.enter_context(Snapshot(here.store)) if state.kind == "update" else None
            counter = pool if portion.counts else _NotCounting()
            reader = Reader.for_run(journal, earlier)
            reader.take_in(corpus, here.settings.tokenizer, counter, threads)
    if portion.stretch or not portion.counts:
        # The stretches and the hash must cover the same bytes, or an update would skip the rest.
        _Files(here, portion.files)  # which refuses a file that has changed
    part.sizes = {
        name: size
        for name, size in part.sizes.items()
        if name.startswith("chunk-") or name in _LEDGER
    }
    return _Outcome(part, journal.cursor("reading", Cursor), said.lines)


def _count_stretch(
    journal: Journal, file: File, stretch: tuple[int, int], pool: Executor, threads: int
) -> None:
    stored, cursor = chunks.Chunks(journal.work, []), journal.cursor("reading", Cursor)
    tokenizer = itertools.repeat(file.reading.settings.tokenizer)
    texts = filter(None, chunks.gathered(stretches.pieces(file, *stretch), Notes()))
    while some := list(itertools.islice(texts, threads)):
        for counted in pool.map(chunks.count, some, tokenizer):
            stored.append(counted)
            cursor.tokens += int(counted.counts.sum())
        journal.tick()


class _NotCounting(Executor):
    def submit(self, task: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        no_chunks = Future[Any]()
        no_chunks.set_result([])
        return no_chunks


class _Files(Corpus):
    """Some of a corpus's files, if this machine sees the very ones that the client does."""

    is_log = is_numbered = False

    def __init__(self, here: worker.Worker, files: list[_Named]) -> None:
        reading = Reading(here.settings, None, here.budget, here.settings.has_documents)
        self.files, self.size = list[File](), 0
        for each in files:
            file = File(each.found, reading)
            if not each.stamp or file.stamp != each.stamp:
                raise NotFoundError(f"{each.name} is another file here")
            if each.name.endswith(".parquet"):
                here.budget.require(LEAST_FOR_PARQUET, "to read Parquet")
            file.name = each.name
            self.files.append(file)

    def _sources(self, notes: Notes) -> Iterator[Source]:
        return iter(self.files)
