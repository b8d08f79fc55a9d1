"""The CPU back end: vector code compiled by numba for the machine at hand."""

from oocw2v.backend import API, Task
from oocw2v_numba.rows import padded
from oocw2v_numba.session import TRAINERS, NumbaSession


class NumbaBackend:
    api = API
    methods = frozenset(TRAINERS)
    page_tokens = 1 << 20

    def row_bytes(self, width: int) -> int:
        return 4 * padded(width)

    def device_bytes(self) -> None:
        return None

    def open(self, task: Task) -> NumbaSession:
        return NumbaSession(task)
