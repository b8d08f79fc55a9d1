"""The sections of the report."""

import contextlib
import mimetypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, unit
from oocw2v.errors import InputError, NotFoundError
from oocw2v.formats.guarding import refuse_precious
from oocw2v.formats.output import created
from oocw2v.query import drift
from oocw2v.report import charts
from oocw2v.report.charts import text
from oocw2v.store.snapshot import Snapshot

MAPPED = 600
STYLE = """
:root { color-scheme: light dark; --ink: #2a6fdb; --faint: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 980px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid var(--faint) }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 1em }
.charts figure { max-width: 480px }
figure { margin: 0 } figcaption { font-weight: 600 }
svg text { fill: currentColor; font-size: 13px } svg .key { font-size: 11px }
circle { fill: var(--ink); opacity: .6 } .grid { stroke: var(--faint) }
.line { fill: none; stroke: var(--ink); stroke-width: 2; stroke-linecap: round }
table { border-collapse: collapse; width: 100%; margin: 1em 0 }
th, td { text-align: left; padding: .2em .8em .2em 0; border-top: 1px solid var(--faint) }
td, h1 { overflow-wrap: anywhere } td:first-child { min-width: 9em }
"""


def _table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{title}</th>" for title in titles)
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>" if body else ""


def _side_by_side(*figures: str) -> str:
    return f'<div class="charts">{"".join(figures)}</div>'


def _history(model: Snapshot) -> str:
    rows = (
        (run["date"], run["kind"], run["data"], f"{run['tokens']:,}", f"{run['added']:,}")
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


def _flattened(vectors: Array) -> Array:
    """The first two principal components."""
    centred = unit(vectors) - unit(vectors).mean(axis=0)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]


def _map(model: Snapshot) -> str:
    count = min(MAPPED, len(model.vectors), (1 << 20) // model.vectors.width)
    keys = [model.vocabulary.key(row) for row in range(count)]
    title = f"The first {count} keys on their two principal components"
    return charts.scatter(title, keys, _flattened(model.vectors.read(0, count)))


def _neighbours(model: Snapshot) -> str:
    last = min(len(model.vectors), 20_000)
    rows = np.unique(np.geomspace(1 + last // 200, last, 20).astype(int) - 1)
    found = zip(rows.tolist(), drift.neighbours(model, rows), strict=True)
    return _table(
        ("Key", "Nearest"), ((model.vocabulary.key(row), ", ".join(near)) for row, near in found)
    )


def _drift(model: Snapshot) -> str:
    with contextlib.suppress(NotFoundError, InputError), Snapshot(model.store, 1) as before:
        facts = drift.difference(model, before, 10)
        distances = (np.arange(drift.BINS) + 0.5) / drift.BINS
        moved = (
            (
                each["key"],
                f"{each['distance']:.3f}",
                ", ".join(each["before"]),
                ", ".join(each["after"]),
            )
            for each in facts["moved_keys"]
        )
        added = ((each["key"], ", ".join(each["after"])) for each in facts["added_keys"])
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


SECTIONS = {
    "History": _history,
    "Training": _training,
    "Vocabulary": _frequencies,
    "Map": _map,
    "Neighbours": _neighbours,
    "Drift in the last update": _drift,
}


def write_report(model: Snapshot, path: Path) -> None:
    refuse_precious(model, path)
    kind, packing = mimetypes.guess_type(f"report{path.suffix}", strict=False)
    if packing or (kind and "html" not in kind):
        raise InputError(f"a report is a web page, which {path} is not; name a .html file to write")
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} exists and is not a web page; name a .html file to write")
    name = text(model.store.root.name)
    sections = [(title, make(model)) for title, make in SECTIONS.items()]
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}</title><style>{STYLE}</style></head><body><h1>{name}</h1>
<p>{len(model.vectors):,} keys, dim {model.vectors.width},
{model.generation["tokens"]:,} tokens read.</p>
{"".join(f"<h2>{title}</h2>{body}" for title, body in sections if body)}
</body></html>
"""
    with created(path) as file:
        file.write(page.encode())
