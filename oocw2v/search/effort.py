"""How hard a search must try: the breadth and depth that reach a recall with the least reading."""

from collections.abc import Iterable

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.rowset import RowSet
from oocw2v.search.centres import Centres
from oocw2v.search.lists import ROUNDING, Effort, Shells, labels_of, likeliest, prospects
from oocw2v.search.spaces import Space
from oocw2v.search.trials import Trial

BREADTHS = 2, 4, 8, 16, 32  # a key's twin, which a user would miss most, is nearly always in 2
COSTED = 4  # one trial in so many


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
    if not samples:
        return Effort(BREADTHS[0], 0.0)
    trials = [trial for sample in samples for trial in sample]
    rows, labels = _labels(np.concatenate([trial.answers for trial in trials]), entries)
    places = labels_of(stored).searchsorted(labels)

    def needs(trial: Trial) -> Array:
        return _needs(trial, space, centres, shells, places[rows.searchsorted(trial.answers)])

    by_sample = [np.hstack(list(map(needs, sample))) for sample in samples]
    depths = np.max([np.quantile(each, recall, axis=1, method="higher") for each in by_sample], 0)
    efforts = list(map(Effort, BREADTHS, depths.tolist()))
    costs = sum(_costs(trial, space, centres, shells, efforts) for trial in trials[::COSTED])
    return efforts[int(np.argmin(costs))]


def _labels(wanted: Array, entries: Iterable[Array]) -> tuple[Array, Array]:
    """The distinct rows, rising, and where each was filed."""
    rows, end = np.unique(wanted), int(wanted.max()) + 1
    members, labels = RowSet(end), np.empty(len(rows), np.int64)
    members.add(rows)
    for part in entries:
        found = part[members.has(np.minimum(part["row"], end))]
        labels[rows.searchsorted(found["row"])] = labels_of(found)
    return rows, labels


def _needs(trial: Trial, space: Space, centres: Centres, shells: Shells, places: Array) -> Array:
    """By breadth and answer, the least depth at which it is sure to be found."""
    _, (bases,), (slopes,) = prospects(space, centres, trial.query[None])
    lists = shells.lists[places]
    gaps = trial.bar - ROUNDING - bases[lists] + shells.losses[places]
    depths = np.maximum(gaps, 0) / np.maximum(slopes[lists] * shells.radii[places], ROUNDING)
    ranks = (bases > bases[lists, None]).sum(axis=1)
    return np.where(ranks < np.array(BREADTHS)[:, None], 0, depths)


def _costs(
    trial: Trial, space: Space, centres: Centres, shells: Shells, efforts: list[Effort]
) -> Array:
    """The entries that each of these would read, at the least."""
    _, (bases,), (slopes,) = prospects(space, centres, trial.query[None])
    costs = []
    for breadth, depth in efforts:  # each is broader than the last
        bases[likeliest(bases, breadth)] = np.inf
        costs.append(shells.sizes[shells.ceilings(bases, slopes, depth) >= trial.bar].sum())
    return np.array(costs)
