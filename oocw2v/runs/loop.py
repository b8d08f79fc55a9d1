"""The one training loop, for every method, back end and budget."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from oocw2v.backend import Session, Tally
from oocw2v.base import system
from oocw2v.paging.pagers import Pager
from oocw2v.paging.schedule import Schedule
from oocw2v.paging.shards import diverged
from oocw2v.store.journal import Journal, State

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


def train(
    journal: Journal, schedule: Schedule, pager: Pager, session: Session, cursor: State
) -> None:
    with ThreadPoolExecutor(1, "oocw2v-load") as loader:
        while not cursor["finished"]:
            pager.begin()
            done, last = cursor["done"], time.monotonic()
            upcoming = loader.submit(pager.load, done["stripes"])
            while loaded := upcoming.result():
                # A checkpoint needs every loaded page trained, so it is decided a page ahead.
                due = journal.due(pager.unsaved_bytes()) and loaded.end < schedule.stripes
                if not due:
                    upcoming = loader.submit(pager.load, loaded.end)
                tally = session.train(loaded.page)
                began, last = last, time.monotonic()
                record(
                    journal, schedule, done, Step(loaded.end, loaded.tokens, tally, last - began)
                )
                if due:
                    pager.checkpoint()
                    upcoming = loader.submit(pager.load, loaded.end)
            pager.end()
            cursor["finished"] = done["stripes"] == schedule.stripes


class Step(NamedTuple):
    end: int  # the stripe after its last
    tokens: int
    tally: Tally
    seconds: float


def record(journal: Journal, schedule: Schedule, done: State, step: Step) -> None:
    end, tokens, tally, seconds = step
    mean = tally.loss / max(1, tally.examples)
    if not math.isfinite(mean) or mean > schedule.worst_loss:
        raise diverged(f"the loss reached {mean:.3g}")
    epoch, share = done["stripes"] // schedule.epoch_stripes, end / schedule.stripes
    if epoch == len(done["epochs"]):
        done["epochs"].append([0.0, 0])
    done["epochs"][epoch][0] += tally.loss
    done["epochs"][epoch][1] += tally.examples
    done["stripes"] = end
    done["offered"] += tokens
    done["dropped"] += tally.dropped
    done["pages"] += 1

    point, curve = [tally.loss, tally.examples, tokens, seconds], done["curve"]
    if curve and math.ceil(curve[-1][0] * CURVE_POINTS) == math.ceil(share * CURVE_POINTS):
        point = [old + new for old, new in zip(curve.pop()[1:5], point, strict=True)]
    curve.append([share, *point, system.resident_bytes()])
    journal.control.pages += 1
    epochs = schedule.stripes // schedule.epoch_stripes
    journal.progress.update("training", share, done["offered"], mean, epochs)
