"""How hard a search must try: the effort that reaches a recall with the least reading."""

import itertools
import math
import statistics
from collections.abc import Iterable

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.rowset import RowSet
from oocw2v.search.centres import Centres
from oocw2v.search.lists import ROUNDING, Effort, Shells, labels_of, outlook
from oocw2v.search.spaces import Space
from oocw2v.search.trials import Trial

# Each pair is tried. Words want much lean, since the frequent ones lie far from any centre.
FADES = 0, 0.015, 0.03, 0.06
LEANS = 0, 0.04, 0.08, 0.12, 0.16, 0.2
COSTED = 6  # one trial in so many


def least_effort(
    recall: float,
    samples: list[list[Trial]],
    space: Space,
    centres: Centres,
    stored: Array,
    entries: Iterable[Array],
) -> Effort:
    """It finds this share of the answers in each sample. `stored` has the shells of the entries."""
    samples, shells = list(filter(None, samples)), Shells(space, stored)
    least = _least_cosine(recall, space.width)
    if not samples:
        return Effort(least, 0, 0, least)
    trials = [trial for sample in samples for trial in sample]
    rows, labels = _labels(np.concatenate([trial.answers for trial in trials]), entries)
    places = labels_of(stored).searchsorted(labels)

    def needs(trial: Trial) -> Floats:
        return _needs(trial, space, centres, shells, places[rows.searchsorted(trial.answers)])

    by_sample = [np.hstack(list(map(needs, sample))) for sample in samples]
    efforts = [
        Effort(
            max(_depth(recall, each, fade, lean, least) for each in by_sample), fade, lean, least
        )
        for fade, lean in itertools.product(FADES, LEANS)
    ]
    costs = np.zeros(len(efforts))
    for trial in trials[::COSTED]:
        costs += _costs(trial, space, centres, shells, efforts)
    return efforts[int(np.argmin(costs))]


def _least_cosine(recall: float, width: int) -> float:
    """What finds this share of the rows that stray at random.

    In tight clusters the trials need none at all, but a longer list or a mixed query does.
    """
    return statistics.NormalDist().inv_cdf(min(max(recall, 0.5), 0.999)) / math.sqrt(width)


def _labels(wanted: Array, entries: Iterable[Array]) -> tuple[Array, Array]:
    """The distinct rows, rising, and where each was filed."""
    rows, end = np.unique(wanted), int(wanted.max()) + 1
    members, labels = RowSet(end), np.empty(len(rows), np.int64)
    members.add(rows)
    for part in entries:
        found = part[members.has(np.minimum(part["row"], end))]
        labels[rows.searchsorted(found["row"])] = labels_of(found)
    return rows, labels


def _needs(trial: Trial, space: Space, centres: Centres, shells: Shells, places: Array) -> Floats:
    """For each answer: the cosine at which it is sure to be found, its tier and its doublings."""
    seen, lists = outlook(space, centres, trial.query), shells.lists[places]
    gaps = trial.bar - ROUNDING - seen.bases[lists] + shells.losses[places]
    cosines = gaps / np.maximum(seen.slopes[lists] * shells.radii[places], ROUNDING)
    return np.stack([cosines, seen.tiers[lists], shells.doublings[places]])


def _depth(recall: float, needs: Floats, fade: float, lean: float, least: float) -> float:
    cosines, tiers, doublings = needs
    depths = np.where(cosines <= least, 0, cosines + fade * tiers - lean * doublings)
    return round(float(np.quantile(depths, recall, method="higher")) + 1e-4, 4)


def _costs(
    trial: Trial, space: Space, centres: Centres, shells: Shells, efforts: list[Effort]
) -> list[int]:
    """The entries that each of these would read, at the least."""
    seen = outlook(space, centres, trial.query)
    return [shells.sizes[shells.ceilings(seen, each) >= trial.bar].sum() for each in efforts]
