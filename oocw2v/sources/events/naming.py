"""Which fields of a table hold the session, the item and the time."""

from collections.abc import Sequence

from oocw2v.errors import SettingsError
from oocw2v.options import Settings, flag
from oocw2v.sources.choosing import matching
from oocw2v.sources.notes import Unsuitable


def is_log(settings: Settings, *, has_files: bool) -> bool:
    """Whether a corpus is one. A model of events may also be given sessions that are whole."""
    if not settings.session_field:
        for name in ("time_field", "session_gap", "date_order"):
            if getattr(settings, name) is not None:
                raise SettingsError(
                    f"{flag(name)} is for a log of events; pass --session-field too"
                )
        return False
    if not has_files or settings.format in ("text", "baskets"):
        if settings.log_is_inherited:
            return False
        raise SettingsError(
            "--session-field names a column of CSV, JSON or Parquet files; save the events as one "
            "of those, or leave it out and give whole sessions"
        )
    if settings.session_gap is not None and not settings.time_field:
        raise SettingsError("--session-gap measures pauses, so pass --time-field too")
    if settings.has_documents:
        raise SettingsError(
            "a log's sessions do not keep their names, which doc2vec needs. Write one record for "
            "each session, with its items as a list, and name its key with --id-field"
        )
    return True


def wanted(settings: Settings) -> dict[str, str | None]:
    """By flag, in the order in which columns are read. The item's may be None."""
    names = {"--session-field": settings.session_field, "--field": settings.field}
    return names | ({"--time-field": settings.time_field} if settings.time_field else {})


def chosen(file: str, names: Sequence[str], settings: Settings) -> list[str]:
    """The fields as this file spells them. The item needs no name if it is the only other."""
    shown = ", ".join(repr(name[:40]) for name in names[:30])
    found = {}
    for option, name in wanted(settings).items():
        if name and not matching(name, names):
            raise Unsuitable(
                f"{file} has no field {name!r}; {option} takes one of {shown}. If it holds a whole "
                "session on each line, pass --format text or --format baskets"
            )
        if name:
            found[option] = matching(name, names)[0]
    if "--field" not in found:
        others = [name for name in names if name.strip() and name not in found.values()]
        if len(others) != 1:
            raise Unsuitable(
                f"{file} does not show where its items are; name one of {shown} with --field"
            )
        found["--field"] = others[0]
    if len({*found.values()}) < len(found):
        raise SettingsError(f"{' and '.join(found)} must each name another field of {file}")
    return [found[option] for option in wanted(settings)]
