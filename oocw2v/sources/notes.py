"""What reading skipped or assumed, counted, with the first place of each."""

from typing import NamedTuple

from oocw2v.errors import InputError

BAD_SHARE = 0.1  # of a file's records


class Note(NamedTuple):
    what: str
    where: str
    times: int = 1


class Notes:
    """`tally` is JSON, so that a checkpoint can hold it."""

    def __init__(self, tally: dict[str, tuple[str, int]] | None = None) -> None:
        self.tally = {} if tally is None else tally

    def add(self, what: str, where: str, times: int = 1) -> None:
        if times:
            first, before = self.tally.get(what, (where, 0))
            self.tally[what] = first, before + times

    def listed(self) -> list[Note]:
        return [Note(what, *rest) for what, rest in self.tally.items()]

    def lines(self) -> list[str]:
        return [
            f"{what}: {times:,} ({'first ' * (times > 1)}at {where})"
            for what, where, times in self.listed()
        ]


class BadRecords:
    """One file's. A few are skipped; a large share means that it is being misread."""

    def __init__(self, name: str, notes: Notes, unit: str = "line") -> None:
        self._name, self._notes, self._unit = name, notes, unit
        self.good = self._bad = 0
        self._first = ""

    def add(self, number: int, problem: str) -> None:
        self._bad += 1
        self._first = self._first or f"{self._name}, {self._unit} {number}: {problem}"
        self._notes.add("bad records skipped", self._first)
        if self._bad % 1000 == 0:
            self.check()

    def check(self) -> None:
        total = self.good + self._bad
        if self._bad > max(BAD_SHARE * total, self.good > 1):
            raise InputError(
                f"{self._first}. {self._bad:,} of {total:,} records are bad, too many to skip; "
                "mend the file, or check --field"
            )


class Unsuitable(InputError):
    """A file that holds no text. It is skipped if it was only found, in a folder or an archive."""
