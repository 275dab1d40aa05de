"""A table's schema is inferred here, by the one rule that chooses among the layouts.

A layout is taken if it alone is claimed, on evidence that is at least fair, and needs no option confirmed.
Otherwise the claims become the choices of a question.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from dpfci.readers import names, summary
from dpfci.readers.faults import At
from dpfci.readers.infer import lists, long, slots, tools, versions, wide
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.blocks import ask_about_blocks
from dpfci.readers.infer.claims import Weight, set_aside
from dpfci.readers.infer.column_types import ask_about_lone_score, column_types
from dpfci.readers.infer.evidence import Evidence, Field
from dpfci.readers.infer.roles import Roles, assign, is_plural, titles
from dpfci.readers.options import ReadOptions
from dpfci.readers.schema import RESULT_COLUMNS, SCORES, Dialect, Schema
from dpfci.readers.table import Table

CLAIMS = {
    "long": long.claims,
    "lists": lists.claims,
    "slots": slots.claims,
    "attributes": wide.attribute_claims,
    "matrix": wide.matrix_claims,
}
_MARGIN = re.compile(r"(?i)[-\N{EN DASH}#%]+|[(\[]\D*[)\]]|no\.|units?|(?:grand )?totals?:?|sum")
"""A spreadsheet's first row may give units like these, and its last one totals."""


def schema_of(evidence: Evidence, dialect: Dialect, options: ReadOptions) -> tuple[Schema, list[str]]:
    """Return the schema, and what the summary says of it."""
    columns = [field.title for field in evidence.fields]
    if not options.item and RESULT_COLUMNS.issubset(columns):
        raise Question(
            None,
            "this is a result of dpfci, not transactions. For its rules, give the transactions as `data`",
            Choice({"item": "itemset"}, "its itemsets are to be mined all the same"),
        )
    options = tools.with_implied(columns, options)
    layout = options.layout or _implied_layout(options) or _chosen(assign(evidence, options, None))
    roles = assign(evidence, options, layout)
    _check_roles(roles, layout)
    if layout == "slots":
        slots.leave_out_count(roles)
    types = column_types(roles, decimal_commas=dialect.delimiter == ";")
    if layout == "attributes" and not options.layout:
        ask_about_lone_score(roles, types)
    if layout == "long":
        long.ask_whose_probability(roles)
    weights = roles.row_probability if layout == "long" and (roles.key or roles.window) else roles.weights
    if weights:
        pairs = zip(roles.others, types, strict=False)
        _ask_about_score(roles, [own for own, given in pairs if given.kind == SCORES])
        versions.ask_about_repeats(roles, weights)
    if options.may_have_blocks:
        ask_about_blocks(roles)

    def named(*fields: Field | None) -> tuple[Any, ...]:
        return tuple(own.name for own in fields if own)

    schema = Schema(
        layout,
        dialect,
        transaction=named(*roles.transaction),
        item=named(*roles.others) if len(options.item) > 1 else named(roles.item),
        probability=named(*roles.paired, roles.probability if roles.probability is not weights else None),
        row_probability=named(weights),
        alternatives=named(*roles.alternatives.fields) if roles.alternatives else False,
        quantity=options.quantity is True or named(roles.quantity),
        context=named(*roles.context),
        links=named(*roles.links),
        by=named(*roles.by),
        outcome=named(*roles.by[: len(options.outcome)]),
        window=options.window._replace(column=roles.window.name) if options.window and roles.window else None,
        columns=types,
        list_style=lists.style_of(roles) if layout == "lists" else None,
        left_out=named(*roles.ignored),
        ignored_items=tuple(roles.ignored_items),
    )
    paths = {str(name).partition(".")[0] for name in schema.item}
    unused = [own.name for own in roles.others if roles.item and own.name not in paths]
    return schema, summary.of_table(schema, named(*roles.index) if len(roles.index) == 1 else (), unused)


def _implied_layout(options: ReadOptions) -> str | None:
    if len(options.item) > 1:
        return "slots"
    return "long" if options.window or options.per_file else "attributes" if options.cuts else None


def _chosen(roles: Roles) -> str:
    claims = [(layout, claim) for layout, claimed in CLAIMS.items() for claim in claimed(roles)]
    claims = [(layout, claim) for layout, claim in claims if claim.weight == Weight.STRONG] or claims
    if len(claims) == 1 and claims[0][1].weight >= Weight.FAIR and not claims[0][1].options:
        return claims[0][0]
    choices = []
    for layout, (_, condition, options) in claims:
        implied = options and (layout not in ("slots", "attributes") or "item" in options)
        choices.append(Choice(options if implied else {"layout": layout} | options, condition))
    item, claimed = roles.item, [layout for layout, _ in claims]
    whole_rows = not item or is_plural(item) or item.column.holds_lists
    if roles.weights and whole_rows and (set(claimed) != {"long"} or not roles.key):
        as_long = [own for own, layout in zip(choices, claimed, strict=True) if layout == "long"]
        versions.ask_about_repeats(roles, roles.weights, as_long)
    odd = [own for own in roles.others if "matrix" in claimed and own.holds_labels and own.readable]
    if roles.key and roles.key.repeats:
        raise Question(None, f"the ids in {titles(roles.transaction)} repeat", *choices)
    if odd:
        column = odd[0].column
        where, cell = (*odd[0].stats.odd, (column.at(0), column.spelling(0)[:60]))[0]
        raise Question(
            where, f"{cell!r} is not a probability, so this table cannot be read as a matrix", *choices
        )
    if claimed == ["attributes"] and (unfit := wide.unfit_for_items(roles, roles.others)):
        raise Question(None, _unfit(unfit), *choices)
    advice = "" if claims else ". Name its `layout`, and its columns with `transaction`, `item` or `ignore`"
    raise Question(
        None,
        f"the columns {titles(roles.evidence.fields)} do not settle how the table is to be read{advice}",
        *choices,
    )


def _unfit(fields: list[Field]) -> str:
    return (
        f"ids, long text or nested values in {titles(fields)} would become items. To mine them so, name "
        "the `layout` alone"
    )


def _check_roles(roles: Roles, layout: str) -> None:
    """Check that the layout has its columns, that no probabilities go unused, and that all rows are data."""
    keyless = layout == "long" and not (roles.transaction or roles.alternatives or roles.window)
    if layout in ("long", "lists") and (keyless or not roles.item):
        choices = (Choice(claim.options, claim.condition) for claim in CLAIMS[layout](roles))
        lacking = "transaction" if roles.item else "item"
        raise Question(
            None,
            f"the {layout} layout needs `{lacking}`. The columns are {titles(roles.evidence.fields)}",
            *choices,
        )
    if roles.item and not (roles.probability or roles.row_probability or roles.options.stored):
        free = [own for own in roles.others if not own.is_like(names.NO_PROBABILITY)]
        roles.evidence.look_at(free)
        scores = [own for own in free if own.content == "fractions"]
        parent = str(roles.item.name).rpartition(".")[0]
        nested = (path for own in free if own.name == parent for path in lists.list_fields(own)[1])
        if found := scores or list(nested):
            raise Question(
                None,
                f"column {found[0].name!r} looks like probabilities",
                *(Choice({"probability": own.name}, f"{own.name!r} holds them") for own in found[:3]),
                Choice({"ignore": [each.name for each in scores] or [parent]}, "the items are certain"),
            )
    if not roles.options.layout:
        _refuse_margins(roles, layout)
        if layout == "attributes" and (unfit := wide.unfit_for_items(roles, roles.others)):
            raise Question(None, _unfit(unfit), Choice(set_aside(roles, unfit), "they are not to be mined"))


def _ends(table: Table, name: Any) -> tuple[tuple[At, str], ...]:
    """Return the first two and the last two cells of a column."""
    rows = sorted({*range(table.rows)[:2], *range(table.rows)[-2:]})
    return tuple((table[name].at(row), table[name].spelling(row).strip()) for row in rows)


def _refuse_margins(roles: Roles, layout: str) -> None:
    if layout in ("attributes", "matrix") and roles.evidence.rows > 2 and all(map(_has_unit, roles.others)):
        raise Question(
            At(roles.evidence.table.part, 0), "this seems to be a row of units. Start the line with '# '"
        )
    ids = next(iter(roles.transaction or roles.index), None)
    if ids and ids.column.typed and roles.evidence.rows > 1:
        ends = roles.evidence.one(_ends, ids.name)
        for (where, cell), (_, neighbour) in (ends[:2], ends[::-1][:2]):
            if _MARGIN.fullmatch(cell) and not _MARGIN.fullmatch(neighbour):
                raise Question(
                    where,
                    f"{cell!r} seems to head a row of units or totals. Start the line with '# '",
                    Choice({"layout": layout}, "it is a transaction") if neighbour.isalpha() else None,
                )


def _has_unit(field: Field) -> bool:
    """Tell whether a column of numbers starts with something like `-` or `(kg)`."""
    column = field.column
    is_unit = column.typed and _MARGIN.fullmatch(column.spelling(0).strip())
    return bool(is_unit) and not np.isinf(field.sample.numbers()[1:]).any()


def _ask_about_score(roles: Roles, scored: list[Field]) -> None:
    """Beside columns of probabilities, one called `score` or `confidence` may be anything."""
    field = roles.probability
    if not field or roles.item or roles.options.probability or field.plain.startswith("prob"):
        return
    if any(own.content != "flags" for own in scored):
        raise Question(
            None,
            f"both column {field.name!r} and the items have probabilities. Rename it if it is an item",
            Choice({"probability": field.name}, "it is the probability that the row is true"),
            Choice({"ignore": [field.name]}, "it is none"),
        )
