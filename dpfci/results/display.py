"""A few rows of a table, laid out for a terminal or a notebook."""

from __future__ import annotations

import bisect
import html
import itertools
import math
import unicodedata
from typing import Any

import pyarrow as pa

from dpfci.results.labels import show

_WIDEST_ITEMSET = 90


def as_text(schema: pa.Schema, rows: list[dict[str, Any]], footer: str) -> str:
    columns = []
    for field in schema:
        cells = [field.name, *(_cell(field.name, row, _WIDEST_ITEMSET) for row in rows)]
        widest = max(map(_width, cells))
        pads = [" " * (widest - _width(cell)) for cell in cells]
        right = pa.types.is_primitive(field.type)
        columns.append([pad + cell if right else cell + pad for cell, pad in zip(cells, pads, strict=True)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([*lines, footer] if footer else lines)


def as_html(summary: str, schema: pa.Schema, rows: list[dict[str, Any]], footer: str) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["right" if pa.types.is_primitive(field.type) else "left" for field in schema]
        tagged = (
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(line("td", [_cell(name, row) for name in schema.names]) for row in rows)
    # The classes keep MathJax off labels with dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(summary)}</p>'
        f"<table><thead>{line('th', schema.names)}</thead><tbody>{body}</tbody></table>"
        f"<p>{footer}</p></div>"
    )


def shorten(text: str, most: int) -> str:
    """Cut the middle out: long labels often differ only at their ends."""
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail - 3]}...{text[-tail:]}"


def abridged(labels: list[Any], most: float) -> str:
    """Show an itemset in about `most` characters. Labels are left out from its end, and none is ever cut."""
    words = [show([label]) for label in labels]
    ends = list(itertools.accumulate(len(word) + 1 for word in words))
    kept = max(bisect.bisect(ends, most - len("(9 more)")), 1)
    if len(words) - kept < 2 or ends[-1] <= most + 1:
        return " ".join(words)
    return f"{' '.join(words[:kept])} ({len(words) - kept:,} more)"


def _cell(name: str, row: dict[str, Any], widest: float = math.inf) -> str:
    value = row[name]
    if isinstance(value, list):
        return abridged(value, widest)
    if isinstance(value, float):
        if name == "error":
            return f"{value:.2g}"
        if name.endswith("p_value"):
            return f"{value:.4f}" if value >= 0.0005 else f"{value:.1e}"
        decimals = 6 if name.endswith("probability") else 4 if name == "leverage" else 3
        return f"{value:.{decimals}f}" if abs(value) >= 0.001 or value == 0 else f"{value:.2e}"
    return show([value])


def _width(text: str) -> int:
    """Count the columns that a terminal gives the text."""
    shown = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in shown)
