"""A layout claims a table with some weight. It sees the columns' roles, but no other layout's claims."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import pyarrow as pa

from dpfci.readers import cells
from dpfci.readers.infer.evidence import Field
from dpfci.readers.infer.roles import Roles, is_plural

LOOKED_AT = 30
"""So many columns are searched for a role."""


class Weight(enum.IntEnum):
    WEAK = 0
    """The claim is worth offering, but is never taken unasked."""
    FAIR = 1
    """The claim is taken if there is no other."""
    STRONG = 2
    """The claim puts all lesser ones aside."""


class Claim(NamedTuple):
    weight: Weight
    condition: str
    """This completes `Pass these options if ...`."""
    options: dict[str, Any]
    """The user has to confirm these, beside the layout."""


def set_aside(roles: Roles, fields: list[Field]) -> dict[str, Any]:
    """Return the options by which some columns give no items. The first names the rows, if it can."""
    first = fields[0] if fields and not (roles.key or roles.alternatives) else None
    if first and first.names_rows and not is_plural(first) and not is_prose(first):
        return {"transaction": first.name} | _ignoring(fields[1:])
    return _ignoring(fields)


def _ignoring(fields: list[Field]) -> dict[str, Any]:
    return {"ignore": [own.name for own in fields]} if fields else {}


def is_prose(field: Field) -> bool:
    """Tell whether most cells are sentences, and too varied to be a question's fixed answers."""
    labels = field.sample.present.encoded.labels
    filled = len(field.sample.present.values) - field.stats.unknown
    is_varied = len(labels) > min(filled / 2, 30)
    return is_varied and 2 * cells.matching(labels, r"(\S+\s+){6}\S|.{100}") > len(labels)


def is_separated(field: Field) -> bool:
    """Tell whether a cell might list several items."""
    labels = field.sample.encoded.labels
    return pa.types.is_string(labels.type) and cells.matching(labels, r"[\s,;|]") > 0
