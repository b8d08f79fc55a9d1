"""What a trial is scored by."""

import itertools
import statistics
from pathlib import Path

from oocw2v.base.budget import Budget
from oocw2v.errors import InputError, SettingsError
from oocw2v.query import evaluation, held_out
from oocw2v.query.search import Searcher
from oocw2v.sources.corpus import Corpus
from oocw2v.store.snapshot import Snapshot

SCORES_PER_EVENT = 3000  # questions times rows; more would take longer than the training


class Judge:
    """The hit rate on a log's held-out events; for text, the mean score on some sets."""

    def __init__(self, corpus: Corpus, sets: list[str], budget: Budget) -> None:
        self._corpus, self._sets, self._budget = corpus, sets, budget
        self._questions: held_out.Questions | None = None
        self.measure = "hit_rate" if corpus.is_log else "score"
        settings = corpus.reading.settings
        if corpus.is_log and (settings.method == "glove" or not settings.negative):
            raise SettingsError(
                "a log is tuned by `oocw2v predict`, which needs negative sampling; "
                "use --method skipgram or --method cbow, with --negative 1 or more"
            )
        if not corpus.is_log and not sets:
            raise SettingsError(
                "tune needs something to score by. For text, name similarity or analogy sets with "
                "--evaluate; for a log of events, name its columns with --session-field and --field"
            )
        for path in () if corpus.is_log else sets:
            next(evaluation.sets_in(path, budget.total // 8))

    def score(self, model: Snapshot, held: Path) -> float:
        """`held` has the events that were held out, unless the user has given some."""
        if self._corpus.is_log:
            self._questions = self._questions or self._asked(model, held)  # rows never change
            return float(held_out.scores(model, self._questions)["hit_rate"])
        searcher = Searcher(model, self._budget.total // 16)
        found = [evaluation.evaluate(searcher, path, evaluation.LIMIT) for path in self._sets]
        results = [result for each in found for result in each.get("results", [each])]
        if not any(result["known"] > 1 for result in results):
            raise InputError(
                f"the corpus has too few of the words in {self._sets[0]} to be scored by it; "
                "name another set with --evaluate, or lower --min-count"
            )
        scores = (result.get("spearman", result.get("accuracy")) for result in results)
        return statistics.fmean(score or 0.0 for score in scores)

    def _asked(self, model: Snapshot, held: Path) -> held_out.Questions:
        if self._sets:
            settings = self._corpus.reading.settings.replace(sample_docs=1.0)
            return held_out.questions_in(model, self._sets, settings, self._budget)
        most = SCORES_PER_EVENT * model.generation["tokens"] // len(model.vectors)
        pairs = held_out.steps([held.read_bytes()], 1)
        return held_out.Questions.of(model, itertools.islice(pairs, most))
