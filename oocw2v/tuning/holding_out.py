"""A sorted log as sentences to train on, and its sessions' last events as questions."""

import math
from collections.abc import Iterator
from itertools import pairwise

from oocw2v.base.disk import DiskArray
from oocw2v.corpus.events import sessions
from oocw2v.sources.rules import BREAK, GAP

MOST_QUESTIONS = 20_000
SHARE = 0.1  # of the events, and of a long session's, that may be held out
PIECE = 1 << 18


def _sentences(log: sessions.Sessions, most_events: int) -> Iterator[list[str]]:
    """The first sessions, which are an even sample. One that spans two pieces counts as two."""
    for piece in log.pieces(size=PIECE):
        for session in filter(None, piece.data.split(BREAK)):
            items = [item.decode() for item in session.split(GAP)[:-1]]
            yield items
            most_events -= len(items)
            if most_events <= 0:
                return


def split(
    log: sessions.Sessions, most_events: int, questions: DiskArray | None
) -> Iterator[list[str]]:
    """The sentences. What is held out goes to `questions`, each a sentence of two events.

    Scores from a few thousand questions cannot tell good settings apart, so where sessions are
    few and long, each gives up several events.
    """
    events = min(log.events, most_events)
    wanted = 0 if questions is None else min(MOST_QUESTIONS, math.ceil(SHARE * events))
    each = math.ceil(wanted / (log.count * events / log.events))
    for items in _sentences(log, most_events):
        count = min(wanted, each, math.ceil(SHARE * len(items)), len(items) - 1)
        if count and questions is not None:
            pairs = pairwise(item.encode() + GAP for item in items[-count - 1 :])
            questions.append(b"".join(given + answer + BREAK for given, answer in pairs))
        wanted -= count
        yield items[: len(items) - count]
