"""The attributes layout, in which each column is of its own sort: words, probabilities or measurements."""

from __future__ import annotations

import functools
import re

import numpy as np
import pyarrow.compute as pc

from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.draft import Draft
from dpfci.readers.reading import plain
from dpfci.readers.tables import measures, sorts
from dpfci.readers.tables.evidence import HEAD, is_mistyped, nearly_all_probabilities
from dpfci.readers.tables.roles import Roles, listed
from dpfci.readers.tables.sheet import WORD, Column, Sheet
from dpfci.wording import summary

WORDS, WHOLE, SCORES, MEASURED = "words", "whole numbers", "probabilities", "measurements"

_LIKE_A_WEIGHT = re.compile(
    r"p|pr|w|wt|[0-9]+|.*(prob|conf|score|weight|likel|certain|chance|reliab|trust|belief|match|exist|wahrsch).*"
)


def sorts_of(roles: Roles, columns: list[Column]) -> dict[Column, str]:
    """Flags are words too, as in `wet=False`; but probabilities beside others, or if named `name=value`."""
    if roles.reading.settled:
        known = dict(roles.reading.settled.sorts)
        for column in columns:
            if known[column.name] == WHOLE:
                _refuse_fractions(column, roles.sheet)
        return {column: known[column.name] for column in columns}
    found = dict(zip(columns, roles.sheet.each(functools.partial(_sort_of, roles), columns), strict=True))
    scored = SCORES in found.values()
    for column in columns:
        flags = column.content == "flags" and column not in roles.cuts and column.cells.values is None
        if flags and (scored or "=" in str(column.name)):
            found[column] = SCORES
    return found


def _refuse_fractions(column: Column, sheet: Sheet) -> None:
    values = measures.measurements(column, sheet)
    if (fractional := values > np.floor(values)).any():
        row = int(fractional.argmax())
        raise InputError(
            f"{sheet.cell(column)(row)}: {column.spelling(row)[:60]!r} is a fraction, but the column "
            "starts with whole numbers alone. Name it in `bins`; or if it holds probabilities, pass "
            '`layout="matrix"` or put some among the first rows'
        )


def _sort_of(roles: Roles, column: Column) -> str:
    bins = roles.reading.bins
    if column in roles.cuts:
        return WORDS if roles.cuts[column] is False else MEASURED
    if column.content == "fractions" or is_mistyped(column):
        return SCORES
    if column.content == "flags":
        return WHOLE
    if column.content == "words" and not _has_slips(column):
        return WORDS
    values = measures.measurements(column, roles.sheet)
    values = values[np.isfinite(values) & (values != 0)]
    fractional = (values != np.floor(values)).any()
    if fractional and nearly_all_probabilities(values):
        return SCORES
    many = isinstance(bins, int) and bins > 0 and len(np.unique(values)) > bins
    if bins is not False and (fractional or many):
        return MEASURED
    return WORDS if fractional else WHOLE


def _has_slips(column: Column) -> bool:
    """Whether a column with words in it is one of numbers all the same."""
    if not column.readable:
        return False
    head = column.head(HEAD).amounts()
    return bool(
        5 * np.count_nonzero(head == WORD) <= np.count_nonzero(np.isfinite(head)) > 0
        and WORD in column.numbers()
    )


def from_attributes(roles: Roles) -> Draft:
    sheet, sort_of = roles.sheet, sorts_of(roles, roles.others)
    check_size(sheet.rows * sum(sort != SCORES for sort in sort_of.values()), f"cells in {sheet.name}")
    scored, measured = (
        [column for column in sort_of if sort_of[column] == sort] for sort in (SCORES, MEASURED)
    )
    if not roles.layout_named:
        _ask_about_lone_score(roles, [column for column in scored if column.content != "flags"])
    if unbinned := [column for column in roles.errors if column not in measured]:
        raise InputError(f"{sheet.name}: `errors` needs `bins` for column {unbinned[0].name!r}")
    count = roles.reading.bins if isinstance(roles.reading.bins, int) else 0
    readers: dict[Column, sorts.Sort] = {
        column: sorts.chance if sort_of[column] == SCORES else sorts.word for column in sort_of
    }
    for column in measured:
        cut = roles.cuts.get(column)
        cut = count or measures.DEFAULT_BINS if cut is None else cut
        readers[column] = functools.partial(measures.binned, cut=cut, error=roles.errors.get(column, 0.0))
    draft, given = sorts.gathered(roles, readers)
    # Column `a` with cell `b=c` and column `a=b` with cell `c` are spelled alike.
    if len(pc.unique(draft.labels)) < len(draft.labels):
        raise InputError(
            f"{sheet.name}: two columns give the same item. Rename those with '=' in their names"
        )
    draft.clues.binned = tuple(tuple(given[column].labels.to_pylist()) for column in roles.errors)
    roles.cuts.update({column: given[column].edges for column in measured})
    draft.choices["sorts"] = tuple((column.name, sort) for column, sort in sort_of.items())
    draft.reading = summary(
        f"probabilities in {listed(scored)}" * bool(scored),
        f"{listed(measured)} cut into bins" * bool(measured),
        f"error bars on {listed(list(roles.errors))}" * bool(roles.errors),
        draft.reading,
    )
    return draft


def _ask_about_lone_score(roles: Roles, scored: list[Column]) -> None:
    """One column of probabilities may be the rows' own, if its name could mean that or they need some."""
    if len(scored) != 1 or roles.weights or "=" in str(scored[0].name):
        return
    if roles.alternatives or _LIKE_A_WEIGHT.fullmatch(plain(scored[0].name)):
        raise Doubt(
            f"{roles.sheet.name}: column {scored[0].name!r} looks like probabilities",
            [
                Choice({"probability": scored[0].name}, "they are the rows'"),
                Choice({"layout": "attributes"}, f"they are those of an item {scored[0].name!r}"),
            ],
        )
