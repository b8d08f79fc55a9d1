"""The sections of the report."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.units import show_size
from oocw2v.errors import InputError, NotFoundError
from oocw2v.options import OPTIONS, Settings, flag
from oocw2v.query import drift
from oocw2v.report import charts, keymap
from oocw2v.report.charts import text
from oocw2v.store.snapshot import Snapshot

MAP_SIZE = 720, 620
SHOWN_WITH_NEIGHBOURS = 20
STYLE = """
:root { color-scheme: light dark; --ink: #2a6fdb; --faint: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 980px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid var(--faint) }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 1em }
.charts figure { max-width: 480px }
figure { margin: 0 } figcaption { font-weight: 600 }
.charts text { fill: currentColor; font-size: 13px } .grid { stroke: var(--faint) }
.line { fill: none; stroke: var(--ink); stroke-width: 2; stroke-linecap: round }
table { border-collapse: collapse; width: 100%; margin: 1em 0 }
th, td { text-align: left; padding: .2em .8em .2em 0; border-top: 1px solid var(--faint) }
.settings { columns: 15em; padding: 0; list-style: none }
td, h1, li { overflow-wrap: anywhere } td:first-child { min-width: 9em }
"""


def _table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{title}</th>" for title in titles)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>" if body else ""


def _cell(value: object) -> str:
    """In a list, each key is shortened by itself."""
    items = value if isinstance(value, list) else [value]
    return f"<td>{', '.join(map(text, items))}</td>"


def _side_by_side(*figures: str) -> str:
    return f'<div class="charts">{"".join(figures)}</div>'


def _as_flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if name == "subwords":
        value = "-".join(map(str, value))
    elif name == "replay_store":
        value = show_size(value).replace(" ", "")
    return f"{flag(name)} {value}"


def _settings(model: Snapshot) -> str:
    """Those of the first training. Vectors that were made elsewhere came with none."""
    if model.generation["history"][0]["kind"] != "train":
        return ""
    stored = model.settings.stored()
    used = {name: stored.get(name) for name in OPTIONS if name not in _unused_by(model.settings)}
    flags = (_as_flag(name, value) for name, value in used.items() if _is_set(value))
    items = "".join(f"<li><code>{text(each)}</code></li>" for each in flags)
    return f'<ul class="settings">{items}</ul>'


def _is_set(value: Any) -> bool:
    return value is not None and value is not False


def _unused_by(settings: Settings) -> tuple[str, ...]:
    return ("negative", "sample", "ns_exponent") if settings.method == "glove" else ("x_max",)


def _changed(model: Snapshot, run: dict[str, Any]) -> str:
    """The settings in which an update differed from the first training."""
    if run["kind"] != "update":
        return ""
    usual, used = vars(model.settings.for_new_data()), vars(Settings(**run["settings"]))
    names = [name for name in OPTIONS if used.get(name) not in (None, usual.get(name))]
    return " ".join(_as_flag(name, used[name]) for name in names)


def _history(model: Snapshot) -> str:
    rows = (
        (
            run["date"],
            f"{run['kind']} {_changed(model, run)}".strip(),
            run["data"],
            f"{run['tokens']:,}",
            f"{run['added']:,}",
        )
        for run in model.generation["history"]
    )
    return _table(("Date", "Run", "Data", "Tokens", "Keys added"), rows)


def _training(model: Snapshot) -> str:
    runs = [run for run in model.generation["history"] if run.get("curve")]
    return "".join(map(_curves, runs[:1] + runs[1:][-1:]))


def _curves(run: dict[str, Any]) -> str:
    first = [0, *run["curve"][0][1:]]  # a point is the mean of the stretch that it ends
    share, loss, speed, resident = np.array([first, *run["curve"]]).T
    curves = {"Loss": loss, "Tokens a second": speed, "Resident memory, MiB": resident / 2**20}
    plots = (charts.line(name, 100 * share, ys, "% of the run") for name, ys in curves.items())
    return f"<p>The {text(run['kind'])} run of {text(run['date'])}</p>{_side_by_side(*plots)}"


def _frequencies(model: Snapshot) -> str:
    spectrum = model.vocabulary.keys_by_count()
    if not spectrum:
        return ""
    counts, keys = np.array(sorted(spectrum.items(), reverse=True), float).T
    ranks, covered = np.cumsum(keys), 100 * np.cumsum(counts * keys) / (counts @ keys)
    shown = np.unique(np.geomspace(1, len(counts), 300).round().astype(int)) - 1
    return _side_by_side(
        charts.line("Count by rank", ranks[shown], counts[shown], "rank", log="xy"),
        charts.line(
            "% of tokens covered", ranks[shown], covered[shown], "commonest keys kept", log="x"
        ),
    )


def map_of(model: Snapshot, rows: Array, size: keymap.Point) -> keymap.KeyMap:
    keys = [model.vocabulary.key(row) for row in rows.tolist()]
    return keymap.laid_out(keys, model.vectors.gather(rows), size)


def _map(model: Snapshot, rows: Array, are_listed: bool) -> str:
    which = f"The {len(rows)} listed keys" if are_listed else f"The first {len(rows)} keys"
    picture = keymap.as_svg(map_of(model, rows, MAP_SIZE), alone=False)
    return (
        f"<figure><figcaption>{which}; point at a dot to see its key</figcaption>{picture}</figure>"
    )


def _from_common_to_rare(model: Snapshot) -> Array:
    last = min(len(model.vectors), 20_000)
    return np.unique(np.geomspace(1 + last // 200, last, SHOWN_WITH_NEIGHBOURS).astype(int) - 1)


def _neighbours(model: Snapshot, rows: Array) -> str:
    found = zip(rows.tolist(), drift.neighbours(model, rows), strict=True)
    return _table(("Key", "Nearest"), ((model.vocabulary.key(row), near) for row, near in found))


def _drift(model: Snapshot) -> str:
    with contextlib.suppress(NotFoundError, InputError), Snapshot(model.store, 1) as before:
        facts = drift.difference(model, before, 10)
        distances = (np.arange(drift.BINS) + 0.5) / drift.BINS
        moved = (
            (each["key"], f"{each['distance']:.3f}", each["before"], each["after"])
            for each in facts["moved_keys"]
        )
        added = ((each["key"], each["after"]) for each in facts["added_keys"])
        return (
            f"<p>{facts['added']:,} keys were added and {facts['changed']:,} moved.</p>"
            + _side_by_side(
                charts.line(
                    "Keys that moved",
                    distances,
                    np.maximum(1, facts["histogram"]),
                    "cosine distance",
                    log="y",
                )
            )
            + _table(("Moved most", "Distance", "Nearest before", "Nearest after"), moved)
            + _table(("Added", "Nearest"), added)
        )
    return ""


def as_html(model: Snapshot, rows: Array, *, are_listed: bool) -> str:
    """The map is of `rows`, and if the user listed them, so are the neighbours."""
    asked = rows[:SHOWN_WITH_NEIGHBOURS] if are_listed else _from_common_to_rare(model)
    sections = {
        "Settings": _settings(model),
        "History": _history(model),
        "Training": _training(model),
        "Vocabulary": _frequencies(model),
        "Map": _map(model, rows, are_listed),
        "Neighbours": _neighbours(model, asked),
        "Drift in the last update": _drift(model),
    }
    name = text(model.store.root.name)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}</title><style>{STYLE}</style></head><body><h1>{name}</h1>
<p>{len(model.vectors):,} keys, dim {model.vectors.width},
{model.generation["tokens"]:,} tokens read.</p>
{"".join(f"<h2>{title}</h2>{body}" for title, body in sections.items() if body)}
</body></html>
"""
