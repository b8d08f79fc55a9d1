"""What reading skipped or assumed, counted, with the first place of each."""

from typing import NamedTuple

from oocw2v.errors import InputError

BAD_SHARE = 0.1  # of a file's records
CHOICE = "read as "


class Note(NamedTuple):
    what: str
    where: str
    times: int = 1


class Notes:
    """`tally` is JSON, so that a checkpoint can hold it."""

    def __init__(self, tally: dict[str, tuple[str, int]] | None = None) -> None:
        self.tally = {} if tally is None else tally
        self.ends_in_a_line = False  # the text decoded so far

    def add(self, what: str, where: str, times: int = 1) -> None:
        if times:
            first, before = self.tally.get(what, (where, 0))
            self.tally[what] = first, before + times

    def chose(self, kind: str, where: str) -> None:
        """Count a file as read in this way."""
        self.add(CHOICE + kind, where)

    def listed(self) -> list[Note]:
        """Everything, for `add` to take again."""
        return [Note(what, *rest) for what, rest in self.tally.items()]

    def lines(self) -> list[str]:
        """What deserves a warning."""
        return [
            f"{what}: {times:,} ({'first ' * (times > 1)}at {where})"
            for what, where, times in self.listed()
            if not what.startswith(CHOICE)
        ]

    def choices(self) -> list[str]:
        """How each kind of file was read."""
        return [
            f"{what}: {where}" + (f" and {times - 1:,} more" if times > 1 else "")
            for what, where, times in self.listed()
            if what.startswith(CHOICE)
        ]


class BadRecords:
    """One file's. A few are skipped; a large share means that it is being misread."""

    CURE = "mend the file, or check --field and --format"

    def __init__(self, name: str, notes: Notes, unit: str = "line") -> None:
        self.name, self._notes, self._unit = name, notes, unit
        self.good = self._bad = 0
        self._first = ""

    def place(self, number: int) -> str:
        return f"{self.name}, {self._unit} {number}"

    def add(self, number: int, problem: str) -> None:
        self._bad += 1
        self._first = self._first or f"{self.place(number)}: {problem}"
        self._notes.add("bad records skipped", self._first)
        if self._bad % 1000 == 0:
            self.check()

    def check(self) -> None:
        total = self.good + self._bad
        if self._bad > max(BAD_SHARE * total, self.good > 1):
            raise InputError(
                f"{self._first}. {self._bad:,} of {total:,} records are bad, too many to skip; "
                f"{self.CURE}"
            )


class Unsuitable(InputError):
    """A file that holds no text. It is skipped if it was only found, in a folder or an archive."""
