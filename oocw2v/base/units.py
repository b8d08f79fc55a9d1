"""Sizes and durations, as people type and read them."""

import re

from oocw2v.errors import OptionError

MIB = 1 << 20
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(value: str | int, flag: str) -> int:
    """Bytes from `512M`, `512MB`, `1.5g` or `2GiB`, all in powers of 1024."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])i?)?b?", str(value).strip().lower())
    if not match:
        raise OptionError(f"{flag} takes a size such as 512M or 1.5G, not {value!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_duration(value: str | float, flag: str) -> float:
    """Seconds from `90`, `90s`, `3h45m` or `3:45:00`."""
    text = str(value).lower().replace(" ", "")
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        text = "{}d{}h{}m{}s".format(*clock.groups("0"))
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(rf"({_NUMBER}[dhms])+", text):
        raise OptionError(f"{flag} takes a time such as 90s, 20m or 3h45m, not {value!r}")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(rf"{_NUMBER}([dhms])", text))


def show_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{0 if size >= 100 or unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def show_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}h{rest // 60:02}m" if hours else f"{rest // 60}m{rest % 60:02}s"
