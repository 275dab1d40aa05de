"""The summary says in one line how the data was read. Counts become words here, once they are added up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from dpfci.readers.decode.unknown import varied
from dpfci.readers.rows import Notes
from dpfci.readers.schema import DELIMITERS, MEASURED, SCORES, Groups, Schema, form_in_words
from dpfci.readers.sources.formats import FORMATS
from dpfci.wording import counted, note

_GROUPS_SHOWN, _LABELS_SHOWN = 4, 4


def listed(names: Iterable[Any]) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:6])) + (", ..." if len(names) > 6 else "")


def shown(groups: Groups) -> str:
    """Spell groups like `{'cat', 'dog'} and {'day', 'night'}`, cut short where that would be long."""
    spelled = []
    for group in groups[:_GROUPS_SHOWN]:
        more = [f"... {len(group):,} in all"] if len(group) > _LABELS_SHOWN else []
        spelled.append("{" + ", ".join([repr(label)[:60] for label in group[:_LABELS_SHOWN]] + more) + "}")
    further = len(groups) - len(spelled)
    return " and ".join([*spelled, counted(further, "more group")] if further else spelled)


def joined(first: str, *further: str) -> str:
    """Return the summary's line. A database that is read again has its own summary `first`."""
    return ", ".join(filter(None, [first, *(own for own in further if own not in first)]))


def _together(names: Any) -> str:
    return " and ".join(repr(name or "index") for name in names)


def of_table(schema: Schema, index: Sequence[Any], unused: Sequence[Any]) -> list[str]:
    """Return what the summary says of a table's columns. `index` names the rows if nothing else does."""
    said = [f"{schema.layout} layout"]
    said += [f"transaction {_together(ids)}" for ids in [schema.transaction or index] if ids]
    if window := schema.window:
        said.append(f"windows of {window.size:g}{' s' if window.of_time else ''} in {window.column!r}")
    amounts = " of amounts" if schema.quantity is True else ""
    wide = f"items from {counted(len(schema.columns), 'column')}{amounts}"
    said.append(f"item {_together(schema.item)}" if schema.item else wide)
    for role in (
        "probability",
        "row_probability",
        "links" if schema.links else "alternatives",
        "quantity",
        "context",
    ):
        if isinstance(names := getattr(schema, role), tuple) and names:
            title = "item probability" if role == "probability" else role.replace("_", " ")
            said.append(f"{title} {_together(names)}")
    if left_out := [*schema.left_out, *unused]:
        said.append(f"left out {listed(left_out)}")
    if style := schema.list_style:
        separator = DELIMITERS[style.separator or " "]
        said.append("items in quotes" if style.quoted else f"{separator} between items")
    if schema.layout == "attributes":
        kinds = {
            "probabilities in {}": [own.name for own in schema.columns if own.kind == SCORES],
            "{} cut into bins": [own.name for own in schema.columns if own.kind == MEASURED],
            "error bars on {}": [own.name for own in schema.columns if own.error is not None],
        }
        said += [words.format(listed(names)) for words, names in kinds.items() if names]
    return said


def of_source(schema: Schema, files: int) -> list[str]:
    dialect = schema.dialect
    if form := dialect.form:
        return [f"text in {form_in_words(form.name)}{' with row probabilities' if form.weighted else ''}"]
    said = [FORMATS[dialect.format].title] if dialect.format else []
    if dialect.delimiter:
        if not said[0] and len(dialect.names) > 1:
            said.append(f"{DELIMITERS[dialect.delimiter]} between cells")
        said += {0: ["no header"], 1: []}.get(dialect.header.count("\n"), ["header of two levels"])
    return [*said, counted(files, "part") if files > 1 else ""]


def of_notes(notes: Notes, schema: Schema) -> list[str]:
    unknown = {name: notes.unknown[name] for name in varied(notes, schema)}
    return [
        note(sum(unknown.values()), "unknown cell", "").strip(),
        note(0 if None in unknown else notes.unknown[None], "empty cell", "read as 0"),
        *(note(count, noun, fate) for (noun, fate), count in sorted(notes.counts.items())),
    ]


def of_objects(value: Any, schema: Schema) -> list[str]:
    """Return what the summary says of a source with no named columns."""
    if schema.layout == "array":
        amounts = " of amounts" if schema.quantity else ""
        return [f"matrix layout, items from {counted(value.shape[1], 'column')}{amounts}"]
    apart = schema.alternatives is False and getattr(value, "record_offsets", None) is not None
    return [getattr(value, "reading", ""), "rows taken as independent" if apart else ""]
