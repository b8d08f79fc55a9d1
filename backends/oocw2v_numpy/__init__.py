"""The reference back end: slow, readable, and the oracle for all the others."""

import numpy as np

from oocw2v.backend import API, Cells, Page, Tally, Task
from oocw2v.base.arrays import Floats, Ids
from oocw2v_numpy.cells import train_cells
from oocw2v_numpy.windows import train_windows


class NumpySession:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._tables = {name: np.zeros(shape, np.float32) for name, shape in task.shapes.items()}

    def put(self, table: str, slots: Ids, values: Floats) -> None:
        self._tables[table][slots] = values

    def get(self, table: str, slots: Ids, out: Floats) -> None:
        out[:] = self._tables[table][slots]

    def train(self, page: Page) -> Tally:
        with np.errstate(all="ignore"):  # the loop reports divergence, from the loss
            if isinstance(page, Cells):
                return train_cells(self._tables["glove"], page)
            return train_windows(self._task, self._tables, page)

    def close(self) -> None:
        self._tables.clear()


class NumpyBackend:
    api = API
    methods = frozenset({"skipgram", "cbow", "glove"})
    page_tokens = 1 << 14

    def row_bytes(self, width: int) -> int:
        return 4 * width

    def device_bytes(self) -> None:
        return None

    def open(self, task: Task) -> NumpySession:
        return NumpySession(task)
