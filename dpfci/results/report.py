"""A report is one HTML file that holds a table, and the script and style to explore it with no network.

The rows reach the page as JSON, and its script only ever sets them as text. The page's content policy
allows that one script, and no request.
"""

from __future__ import annotations

import base64
import hashlib
import os
from importlib import resources
from typing import Any

import jinja2
import pyarrow as pa

from dpfci.engines.kinds import KINDS
from dpfci.results.batches import compact, is_list, split_lists, unwrap
from dpfci.results.columns import DISCOVERIES
from dpfci.results.labels import to_words
from dpfci.results.listing import Listing
from dpfci.storage.places import Place
from dpfci.storage.whole import AtomicFile
from dpfci.version import __version__
from dpfci.wording import counted, printable

MOST_ROWS = 100_000


def write_report(table: Listing, title: str, summary: list[str], path: str | os.PathLike[str]) -> None:
    """Write the leading rows. `summary` has the clauses that say what the table holds."""
    shown, subject, source = table._leading(MOST_ROWS), table._subject, table.provenance
    rows = compact(pa.concat_batches(list(shown._batches_or_empty())))
    style, script, page = (
        (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")
        for name in ("report.css", "report.js", "report.html")
    )
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    text = environment.from_string(page).render(
        title=printable(title),
        count=counted(len(table), subject.noun),
        about=subject.about,
        in_words=_in_words(table),
        summary=list(map(printable, summary)),
        source=source,
        reading=source and printable(source.reading),
        held=len(shown) if len(shown) < len(table) else None,
        ranking=table._ranking,
        meanings={name: subject.meanings[name] for name in table.columns},
        data={"rows": len(shown), "columns": [_column(name, rows[name]) for name in table.columns]},
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    with AtomicFile(Place.of(path)) as file:
        file.write(text.encode())


def _in_words(table: Listing) -> list[str]:
    """Return sentences that say how the rows were chosen, for a reader who does not know dpfci."""
    if not table.provenance:
        return ["The file that this table came from does not keep the options of its run."]
    if table._facts.get("evaluated"):
        return ["These rows were found in other data. The values are those of this data, however low."]
    options = table.provenance.options
    said = ["No threshold was set on how common a pattern must be."]
    if table._subject is not DISCOVERIES:
        if (mean := options["min_expected_support"]) is not None:
            reach = f"on average at least {mean:,.10g} transactions hold"
        else:
            reach = f"at least {options['min_support']:,} transactions hold, with a probability of "
            reach += f"{options['min_probability']:g} or more"
        said = [f"dpfci looked for the sets of items that {reach}.", KINDS[options["kind"]].left_out]
    if confidence := table._facts.get("min_confidence"):
        said.append(f"It kept their rules that come true at least {100 * confidence:g}% of the time.")
    if (alpha := table._facts.get("alpha", options.get("alpha", 1))) < 1:
        said.append(
            f"Every row passed a test of significance: from chance alone, at most {100 * alpha:g} in 100 "
            "such reports would have any row."
        )
    return said


def _column(name: str, values: pa.Array) -> dict[str, Any]:
    """Return a column for the script. A label has its text for people, and its word for a CSV file."""
    column: dict[str, Any] = {"name": name}
    if is_list(values):
        offsets, codes, labels = split_lists(values)
        column |= {"offsets": offsets.tolist(), "brackets": pa.types.is_integer(labels.type)}
    elif name in ("group", "method"):
        coded = values.dictionary_encode()
        codes, labels = unwrap(coded.indices), coded.dictionary
    else:
        return column | {"values": unwrap(values).tolist(), "whole": pa.types.is_integer(values.type)}
    texts = [printable(str(label)) for label in labels.to_pylist()]
    return column | {"codes": codes.tolist(), "texts": texts, "words": to_words(labels).to_pylist()}
