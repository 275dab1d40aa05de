"""Each column of a wide table gets its type: words, whole numbers, probabilities, measurements or amounts."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from dpfci.readers import names
from dpfci.readers.assemble.edges import edges_of
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.evidence import Field, Stats
from dpfci.readers.infer.roles import Roles, titles
from dpfci.readers.schema import AMOUNTS, MEASURED, SCORES, SLOTS, WHOLE, WORDS, ColumnType
from dpfci.readers.table import Table

DEFAULT_BINS = 3


def column_types(roles: Roles, decimal_commas: bool) -> tuple[ColumnType, ...]:
    fields, options = roles.others, roles.options
    if roles.layout in ("long", "lists"):
        return tuple(ColumnType(own.name, AMOUNTS, own.thousands()) for own in filter(None, [roles.quantity]))
    if roles.layout == "slots":
        return tuple(ColumnType(own.name, SLOTS) for own in fields)
    roles.evidence.look_at(fields)
    if options.quantity is True:
        marks = {own.name: own.thousands() if own.holds_labels else None for own in fields}
        return tuple(ColumnType(name, AMOUNTS, mark) for name, mark in marks.items())
    if roles.layout == "matrix":
        for own in fields:
            _ask_about_stand_in(roles, own, SCORES, own.stats if own.holds_labels else Stats())
        return tuple(ColumnType(own.name, SCORES) for own in fields)
    known = {str(own.name): own for own in options.stored.columns} if options.stored else {}
    types = {own: _inferred(roles, own, known.get(str(own.name)), decimal_commas) for own in fields}
    # Flags are words, as in `wet=False`; but probabilities beside others, or if they are named `name=value`.
    scored = any(own.kind == SCORES for own in types.values())
    for own in fields:
        if own.content == "flags" and own not in roles.cuts and str(own.name) not in known:
            is_item = scored or "=" in str(own.name) or own.column.declared == "presence"
            if is_item and (own.obvious or not own.stats.words):
                types[own] = ColumnType(own.name, SCORES)
    if unbinned := [own for own in roles.errors if types[own].kind != MEASURED]:
        raise Question(None, f"`errors` needs `bins` for column {unbinned[0].name!r}")
    return _with_edges(roles, types, known)


def _some_values(table: Table, name: Any, thousands: str, count: int) -> Counter[float]:
    """Return so many of a column's different numbers other than 0, or all that it has."""
    numbers = table[name].present.numbers(thousands)
    return Counter(np.unique(numbers[np.isfinite(numbers) & (numbers != 0)])[:count].tolist())


def _inferred(roles: Roles, field: Field, known: ColumnType | None, decimal_commas: bool) -> ColumnType:
    """A type that a result's data had stays, unless `bins` says otherwise. Its bins get their edges later."""
    bins, name = roles.options.bins, field.name
    if field.obvious and field not in roles.cuts:
        return ColumnType(name, known.kind if known else WORDS if field.obvious == "words" else WHOLE)
    thousands = field.thousands(decimal_commas)
    if known and known.thousands and (thousands or known.thousands == "."):
        thousands = known.thousands
    stats = field.as_amounts(thousands)
    numbers = roles.evidence.rows - stats.unknown - stats.words
    if field in roles.cuts:
        kind = WORDS if roles.cuts[field] is False else MEASURED
    elif known and known.kind not in (SLOTS, AMOUNTS):
        kind = known.kind
        if kind == WHOLE and stats.uneven:
            raise Question(None, f"column {name!r} has fractions, but the mined data had whole numbers")
    elif field.holds_scores:
        kind = SCORES
    elif field.content == "words" and 5 * stats.words > numbers:
        kind = WORDS
    elif stats.uneven and stats.nearly_all_probabilities:
        kind = SCORES
    elif stats.uneven:
        kind = WORDS if bins is False else MEASURED
    else:
        count = bins if isinstance(bins, int) and field.content != "flags" else 0
        many = count and len(roles.evidence.one(_some_values, name, thousands, count + 1)) > count
        kind = MEASURED if many else WHOLE
    if kind != WORDS and not known:
        _ask_about_stand_in(roles, field, kind, stats)
    if kind != MEASURED:
        return ColumnType(name, kind)
    return ColumnType(name, kind, thousands, error=roles.errors.get(field))


def _ask_about_stand_in(roles: Roles, field: Field, kind: str, stats: Stats) -> None:
    """A number like -999 that lies far from all the others may stand for an unknown value."""
    if roles.options.missing is not None or not stats.stand_ins:
        return
    low, high = min(stats.bounds, default=0), max(stats.bounds, default=0)
    far = [
        f"{value:g}"
        for value, count in sorted(stats.stand_ins.items())
        if (not 2 * low - high - 1 <= value <= 2 * high - low + 1 or value < 0 < low)
        and (stats.bounds or kind != WHOLE)
        and (abs(value) > 100 or (count > 1 and (kind != WHOLE or value < 0)))
    ]
    if far:
        raise Question(
            None,
            f"column {field.name!r} has the value {far[0]}, far from all its others. If that is a real "
            "value, give `missing` an empty string",
            Choice({"missing": far}, "it stands for an unknown one"),
        )


def _with_edges(
    roles: Roles, types: dict[Field, ColumnType], known: dict[str, ColumnType]
) -> tuple[ColumnType, ...]:
    """Other data is cut at a result's own edges: bins of equal counts would fall elsewhere."""
    bins, counts = roles.options.bins, {}
    for field, own in types.items():
        cut, stored = roles.cuts.get(field), known.get(str(own.name))
        if isinstance(cut, tuple):
            types[field] = own._replace(edges=cut)
        elif own.kind == MEASURED and stored and stored.kind == MEASURED:
            types[field] = own._replace(edges=stored.edges)
        elif own.kind == MEASURED:
            counts[field] = cut or (bins if isinstance(bins, int) and bins else DEFAULT_BINS)
    facts = [edges_of(field.name, types[field].thousands, count) for field, count in counts.items()]
    for field, edges in zip(counts, roles.evidence.ask(facts), strict=True):
        if roles.cuts.get(field) and not edges:
            raise Question(None, f"`bins` cuts nothing in column {field.name!r}: no two numbers differ")
        types[field] = types[field]._replace(edges=edges)
    scores = [field for field, own in types.items() if own.kind == SCORES and field.content != "flags"]
    measured = any(own.kind == MEASURED for own in types.values())
    are_clean = all(field.content == "fractions" and not field.stats.odd for field in scores)
    if isinstance(bins, int) and bins and are_clean and not measured:
        why = f"no column has over {bins} different numbers"
        why = f"{titles(scores)} lie in [0, 1], and so are read as probabilities" if scores else why
        cut_them = Choice({"bins": {field.name: bins for field in scores}}, "they are measurements")
        cause = f"`bins` cuts nothing: {why}. Leave it out, or name the columns in it"
        raise Question(None, cause, cut_them if scores else None)
    return tuple(types.values())


def ask_about_lone_score(roles: Roles, types: tuple[ColumnType, ...]) -> None:
    """A column of probabilities may be the rows' own, if its name could mean that or they need some."""
    pairs = zip(roles.others, types, strict=True)
    scored = [own for own, given in pairs if given.kind == SCORES and own.content != "flags"]
    likely = [own for own in scored if "=" not in str(own.name) and own.is_like(names.OF_A_ROW)]
    is_lone = len(scored) == 1 and "=" not in str(scored[0].name)
    if is_lone and (roles.alternatives or scored[0].is_like(names.LIKE_A_WEIGHT)):
        likely = scored
    if len(likely) == 1 and not roles.weights:
        raise Question(
            None,
            f"column {likely[0].name!r} looks like probabilities",
            Choice({"probability": likely[0].name}, "they are the rows'"),
            Choice({"layout": "attributes"}, f"they are those of an item {likely[0].name!r}"),
        )
