"""Starting, resuming or refusing a run."""

import contextlib
import itertools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oocw2v import methods
from oocw2v.base.budget import LEAST_FOR_PARQUET, LEAST_TO_INDEX, LEAST_TO_TRAIN, Budget
from oocw2v.corpus import ledger
from oocw2v.corpus.reading import Read
from oocw2v.errors import (
    ClusterError,
    DivergedError,
    Error,
    InputError,
    InputTypeError,
    OtherDataError,
    SettingsError,
    Stopped,
    StoreError,
)
from oocw2v.options import Resources, Settings
from oocw2v.runs import cleaning, indexing
from oocw2v.runs.extracting import EXTRACT, Chooser, Extractor
from oocw2v.runs.machine import Machine
from oocw2v.runs.stages import LocalRun
from oocw2v.sources.corpus import Corpus, absolute, paths_of
from oocw2v.store.compact import refuse_training
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.metadata import DROP_RUN
from oocw2v.store.records import EMBED, WORK_VERSION, Checkpoint
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.upkeep import add_side_files, damage_in_run

if TYPE_CHECKING:
    from oocw2v.runs.cluster.client import Cluster


@dataclass
class Job:
    """One command's work on one model. Each method says whether it trained a generation."""

    store: Store
    resources: Resources
    budget: Budget
    control: Control
    cluster: "Cluster | None" = None
    only_prepares: bool = False  # for `tune`: a run ends unfinished, once its text is encoded
    only: str = ""  # as in a `Checkpoint`

    def train(self, data: Any, options: Mapping[str, Any], *, overwrite: bool) -> bool:
        settings = methods.new_settings(options, "words" if paths_of(data) else "whitespace")
        trainer = self._trainer(settings)
        corpus = Corpus(data, settings, options.get("tokenizer"), self.budget)
        with self.store.writer(create=True):
            unfinished = None if overwrite else self.store.checkpoint()
            overwriting = unfinished and unfinished.kind == "train" and not unfinished.failed
            if not overwrite and self.store.generations() and not overwriting:
                self._confirm_done(settings, corpus)
                return False
            try:
                return self._start("train", settings, trainer, corpus, None, overwrite=overwrite)
            finally:
                with contextlib.suppress(Error):
                    self.store.remove_if_empty()

    def update(self, data: Any, options: Mapping[str, Any], *, again: bool = False) -> bool:
        with self.store.writer(), contextlib.ExitStack() as stack:
            with Snapshot(self.store) as model:
                refuse_training(model.generation, self.store.path)
                if model.embedded:
                    raise SettingsError(
                        f"{self.store.path} was made by `oocw2v embed`, and has nothing to train. "
                        "Embed all the documents again; or train with --method doc2vec, whose "
                        "updates add documents"
                    )
                settings = model.settings.for_update(options)
            trainer = self._trainer(settings)
            known = settings.tokenizer if settings.has_documents else None  # as `embed` splits
            corpus = Corpus(data, settings, options.get("tokenizer") or known, self.budget)
            add_side_files(self.store, self.control)
            earlier = self._earlier(stack)
            return self._start("update", settings, trainer, corpus, earlier, again=again)

    def extract(
        self, source: Snapshot, choose: Chooser, *, overwrite: bool, dtype: Any = None
    ) -> bool:
        self.budget.require(LEAST_TO_TRAIN, "to extract")
        Extractor(self.store, self.resources, self.control).extract(
            source, choose, overwrite=overwrite, dtype=dtype
        )
        return False

    def resume(self) -> bool:
        with self.store.writer(), contextlib.ExitStack() as stack:
            state = self.store.checkpoint()
            if not state:
                self.store.refuse_lost_checkpoint()
                Snapshot(self.store).close()
                self.store.drop_checkpoint()
                self.control.progress.say(f"{self.store.path} has no unfinished work")
                return False
            if state.kind == cleaning.MERGE:
                if cleaning.merge(self.store, self.resources, self.budget, self.control):
                    self.control.progress.say(f"{self.store.path}: its updates are merged")
                return False
            if state.kind == EMBED:
                raise SettingsError(
                    f"{self.store.path} is an unfinished `oocw2v embed`; to carry on, run the "
                    "first command again"
                )
            if state.kind == indexing.INDEX:
                self.budget.require(LEAST_TO_INDEX, "to build an index")
                indexing.resume(self.store, self.resources, self.control, state)
                return False
            self._refuse_unusable(state)
            if state.kind == EXTRACT:
                self.budget.require(LEAST_TO_TRAIN, "to extract")
                Extractor(self.store, self.resources, self.control).resume(state)
                return False
            settings, corpus = Settings(**state.settings), None
            if "reading" not in state.results:
                if not state.paths:
                    raise InputError(
                        f"the run stopped while reading {state.names[0]}, which resume cannot "
                        "open; run the first command again with the same data"
                    )
                corpus = Corpus(state.paths, settings, budget=self.budget, first_names=state.names)
            updating = state.kind == "update"
            earlier = self._earlier(stack) if updating else None
            try:
                return self._run(state, self._trainer(settings), corpus, earlier, fresh=False)
            except OtherDataError as error:
                raise self._other_data(state, error) from None

    def _earlier(self, stack: contextlib.ExitStack) -> Snapshot:
        """Held until the stack closes. Files that a merge has replaced can go only then."""
        earlier = Snapshot(self.store)
        stack.callback(self.store.abandon_unsaved)
        return stack.enter_context(earlier)

    def _trainer(self, settings: Settings) -> "Machine | Cluster":
        if self.cluster:
            self.budget.require(LEAST_TO_TRAIN, "to train")
            return self.cluster
        machine = Machine(settings, self.resources, self.budget, self.control.progress.say)
        self.control.backend = machine.backend_name
        return machine

    def _confirm_done(self, settings: Settings, corpus: Corpus) -> None:
        cure = "Choose another directory, or pass --overwrite"
        with Snapshot(self.store) as model:
            if model.imported:
                raise SettingsError(f"{self.store.path} holds imported vectors. {cure}")
            if model.embedded:
                raise SettingsError(f"{self.store.path} holds embedded documents. {cure}")
            if any(run["added"] < 0 for run in model.generation["history"]):
                raise SettingsError(
                    f"{self.store.path} holds keys extracted from another model. {cure}"
                )
            if differences := Settings(**settings.stored()).differences(model.settings):
                raise SettingsError(
                    f"{self.store.path} was trained with other settings than "
                    f"{', '.join(differences)}. {cure}"
                )
            records = ledger.each_of(ledger.stored_records(model))
            first_run = itertools.takewhile(lambda record: record.run == 0, records)
            try:
                ledger.confirm(corpus, first_run, and_no_more=True)
            except OtherDataError as error:
                raise OtherDataError(
                    f"{self.store.path} was trained on other data: {error}. {cure}; "
                    "or add the data with `oocw2v update`"
                ) from None
        if not self.store.checkpoint():
            self.store.drop_checkpoint()  # what a kill may have left after publishing
        self.control.progress.say(f"{self.store.path} is already trained on this data; all done")

    def _start(
        self,
        kind: str,
        settings: Settings,
        trainer: "Machine | Cluster",
        corpus: Corpus,
        earlier: Snapshot | None,
        *,
        overwrite: bool = False,
        again: bool = False,
    ) -> bool:
        """Carry on with the unfinished run if it is this one. One that failed may be replaced."""
        state = None
        with contextlib.suppress(StoreError) if overwrite else contextlib.nullcontext():
            state = self.store.checkpoint()
        upkeep = cleaning.MERGE, indexing.INDEX
        replaceable = overwrite or bool(state and (state.failed or state.kind in upkeep))
        if state and self._carries_on(
            state, kind, settings, corpus, again=again, replaceable=replaceable
        ):
            try:
                self.control.progress.say(f"carrying on from the checkpoint in {self.store.path}")
                return self._run(state, trainer, corpus, earlier, fresh=False)
            except OtherDataError as error:
                if not replaceable:
                    raise self._other_data(state, error) from None
        self.store.drop_checkpoint()
        paths = corpus.paths if corpus.repeatable else None
        state = Checkpoint(
            run=secrets.token_hex(8),
            kind=kind,
            settings=settings.unfinished(),
            names=corpus.names,
            paths=paths and [absolute(path) for path in paths],
            again=again,
            only=self.only,
            version=WORK_VERSION,
        )
        return self._run(state, trainer, corpus, earlier, fresh=True)

    def _carries_on(
        self,
        state: Checkpoint,
        kind: str,
        settings: Settings,
        corpus: Corpus,
        *,
        again: bool,
        replaceable: bool,
    ) -> bool:
        """Whether this run is the unfinished one. If not, that must be `replaceable`."""
        try:
            if (state.kind, state.only) != (kind, self.only):
                raise SettingsError(self._unfinished(state, ""))
            if state.again != again:
                how = "with --again" if state.again else "without --again"
                raise SettingsError(self._unfinished(state, how))
            differences = settings.differences(Settings(**state.settings))
            if differences:
                how = f"with other settings than {', '.join(differences)}"
                raise SettingsError(self._unfinished(state, how))
            self._refuse_unusable(state)
        except (SettingsError, StoreError):
            if replaceable:
                return False
            raise
        return corpus.repeatable or not replaceable

    def _refuse_unusable(self, state: Checkpoint) -> None:
        if state.version != WORK_VERSION:
            raise StoreError(
                f"the unfinished {state.kind} in {self.store.path} was begun by another version of "
                "oocw2v; finish it with that version, or drop it with "
                f"`oocw2v clean {self.store.path} --unfinished` and start it again"
            )
        self.control.progress.update("checking", None)
        damage = damage_in_run(self.store, state)
        if damage:
            raise StoreError(
                f"the unfinished run is damaged: {damage}. If the folder is still being copied, "
                f"wait. {DROP_RUN} otherwise, and start it again"
            )

    def _unfinished(self, state: Checkpoint, how: str) -> str:
        path, what = self.store.path, f"{state.kind} {how}".strip()
        other_way = " or --overwrite" if state.kind == "train" else ""
        return (
            f"{path} has an unfinished {what}. Finish it with "
            f"`oocw2v resume {path}`, or drop it with `oocw2v clean {path} --unfinished`{other_way}"
        )

    def _other_data(self, state: Checkpoint, error: OtherDataError) -> OtherDataError:
        return OtherDataError(self._unfinished(state, f"on other data: {error}"))

    def _run(
        self,
        state: Checkpoint,
        trainer: "Machine | Cluster",
        corpus: Corpus | None,
        earlier: Snapshot | None,
        *,
        fresh: bool,
    ) -> bool:
        if corpus and corpus.has_parquet:
            self.budget.require(LEAST_FOR_PARQUET, "to read Parquet")
        state.failed = False
        journal = Journal(self.store, state, self.resources, self.control)
        try:
            with contextlib.closing(journal.work):
                if fresh:
                    self.store.write_checkpoint(state)
                if isinstance(trainer, Machine):
                    run = LocalRun(journal, self.budget, earlier, trainer)
                    has_trained = run.go(corpus, trains=not self.only_prepares)
                else:
                    has_trained = trainer.go(journal, self.budget, earlier, corpus)
                if has_trained:
                    return True
        except (Stopped, OtherDataError):
            raise
        except BaseException as error:
            # Once a cluster has begun to read, its workers save their counts by themselves.
            workers_saved = isinstance(error, ClusterError) and "reading" in state.cursors
            has_saved = journal.has_saved or workers_saved
            with contextlib.suppress(Error):
                self._after_failure(error, nothing_saved=fresh and not has_saved)
            raise
        self.store.drop_checkpoint()
        read = journal.result("reading", Read)
        known = (read.repeats or read.grown) and not state.again
        why = "the model has this data already" if known else "the data holds no words"
        more = ". To train on it some more, pass --again" if known else ""
        self.control.progress.say(f"nothing to do: {why}, and {self.store.path} is unchanged{more}")
        return False

    def _after_failure(self, error: BaseException, *, nothing_saved: bool) -> None:
        if nothing_saved and not isinstance(error, StoreError):
            self.store.drop_checkpoint()
            return
        self.store.abandon_unsaved()
        # The cure for these is other data or settings, so the next run may replace this one.
        hopeless = isinstance(error, InputError | InputTypeError | DivergedError)
        state = self.store.checkpoint()
        if hopeless and state:
            state.failed = True
            self.store.write_checkpoint(state)
