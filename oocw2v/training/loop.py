"""The one training loop, for every method, back end and budget."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from oocw2v import system
from oocw2v.backend import Session, Tally
from oocw2v.journal import Journal, State
from oocw2v.paging.feed import Feed
from oocw2v.paging.pagers import Pager
from oocw2v.paging.shards import diverged

CURVE_POINTS = 200


def new_progress() -> State:
    return {
        "stripes": 0,
        "pages": 0,
        "offered": 0,  # tokens before subsampling
        "dropped": 0,
        "epochs": [],  # the loss and the examples of each
        "curve": [],  # share done, loss, examples, tokens, seconds, resident bytes
    }


def train(journal: Journal, feed: Feed, pager: Pager, session: Session, cursor: State) -> None:
    with ThreadPoolExecutor(1, "oocw2v-load") as loader:
        while not cursor["finished"]:
            pager.begin()
            done, last = cursor["done"], time.monotonic()
            upcoming = loader.submit(pager.load, done["stripes"])
            while loaded := upcoming.result():
                # A checkpoint needs every loaded page trained, so it is decided a page ahead.
                due = journal.due(pager.unsaved_bytes()) and loaded.stop < feed.stripes
                if not due:
                    upcoming = loader.submit(pager.load, loaded.stop)
                tally = session.train(loaded.page)
                began, last = last, time.monotonic()
                record(journal, feed, done, Step(loaded.stop, loaded.tokens, tally, last - began))
                if due:
                    pager.checkpoint()
                    upcoming = loader.submit(pager.load, loaded.stop)
            pager.end()
            cursor["finished"] = done["stripes"] == feed.stripes


class Step(NamedTuple):
    stop: int  # the stripe after its last
    tokens: int
    tally: Tally
    seconds: float


def record(journal: Journal, feed: Feed, done: State, step: Step) -> None:
    stop, tokens, tally, seconds = step
    mean = tally.loss / max(1, tally.examples)
    if not math.isfinite(mean) or mean > feed.worst_loss:
        raise diverged(f"the loss reached {mean:.3g}")
    epoch, share = done["stripes"] // feed.epoch_stripes, stop / feed.stripes
    if epoch == len(done["epochs"]):
        done["epochs"].append([0.0, 0])
    done["epochs"][epoch][0] += tally.loss
    done["epochs"][epoch][1] += tally.examples
    done["stripes"] = stop
    done["offered"] += tokens
    done["dropped"] += tally.dropped
    done["pages"] += 1

    point, curve = [tally.loss, tally.examples, tokens, seconds], done["curve"]
    if curve and math.ceil(curve[-1][0] * CURVE_POINTS) == math.ceil(share * CURVE_POINTS):
        point = [old + new for old, new in zip(curve.pop()[1:5], point, strict=True)]
    curve.append([share, *point, system.resident_bytes()])
    journal.control.pages += 1
    journal.progress.update("training", share, done["offered"], mean)
