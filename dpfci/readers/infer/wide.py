"""The layouts `attributes` and `matrix` are claimed by what their columns hold."""

from __future__ import annotations

from collections.abc import Iterator

from dpfci.readers import cells, names
from dpfci.readers.infer.claims import Claim, Weight, is_prose, set_aside
from dpfci.readers.infer.evidence import FEW, Field, zeros
from dpfci.readers.infer.roles import Roles, is_plural

_NEARLY_ALL, _MANY = 0.9, 8


def attribute_claims(roles: Roles) -> Iterator[Claim]:
    """There are words or measurements, in more than a few of the columns or beside probabilities."""
    fields = _wide_fields(roles)
    if not fields or roles.options.quantity:
        return
    words, flags, numbers = (_holding(fields, kind) for kind in ("words", "flags", "numbers"))
    weight = _mixed_weight(roles, fields)
    if weight is None:
        if any(own.holds_scores for own in fields):
            return
        # Numbers are attributes only where they do not look like a matrix, with or without row names.
        amounts = not numbers or zeros(numbers + flags) >= 1 / 3
        if words:
            amounts = _may_be_amounts(words, flags + numbers)
        if amounts and not _never_zero(numbers, fields) and (not words or any(matrix_claims(roles))):
            return
        plain = words and 2 * len(flags) <= len(fields) and not (amounts and _never_zero(numbers, fields))
        weight = Weight.FAIR if plain else Weight.WEAK
    doubtful = weight != Weight.STRONG and (roles.item or roles.ids_repeat)
    options = set_aside(roles, unfit_for_items(roles, fields))
    condition = "a cell is an item together with its column's name"
    yield Claim(Weight.WEAK if doubtful else weight, condition, options)


def _holding(fields: list[Field], content: str) -> list[Field]:
    return [own for own in fields if own.content == content]


def unfit_for_items(roles: Roles, fields: list[Field]) -> list[Field]:
    """Return the columns of ids, of long text or of nested values, which never become items unasked."""
    ids = fields[:1] if any(own.holds_scores for own in fields) and _opens_with_ids(roles, fields) else []
    free = (own for own in fields if own not in roles.cuts)
    return [own for own in free if own in ids or not own.readable or _is_unique(own, roles)]


def _is_unique(field: Field, roles: Roles) -> bool:
    """Tell whether nearly every cell differs, in a column that is not one of measurements."""
    if not field.holds_labels or field.column.declared or field.is_mistyped:
        return False
    codes, labels = field.sample.present.encoded
    filled = int((codes >= 0).sum())
    if field.content == "words" and len(labels) > 1 and is_prose(field):
        return True
    named = names.names_ids(field.title) or field.all_match(cells.FILE_NAME)
    if len(labels) < max(3 if named else _MANY, _NEARLY_ALL * filled) or 2 * filled < field.evidence.size:
        return False
    stats = field.as_amounts(field.thousands())
    if 5 * stats.words > stats.numbers:
        return True
    counts_rows = stats.bounds and stats.bounds[0] == 1 and stats.bounds[-1] >= field.evidence.rows - 1
    long_numbers = not roles.options.bins and field.all_match("[0-9]{4}")
    return not stats.uneven and bool(named or counts_rows or long_numbers)


def _opens_with_ids(roles: Roles, fields: list[Field]) -> bool:
    """A handful of words may differ by chance."""
    first = fields[0]
    if roles.key or not first.holds_labels or first.stats.uneven or not first.names_rows:
        return False
    return first.content == "numbers" or first.evidence.rows > FEW or first.is_like(f".*{names.ID}")


def _mixed_weight(roles: Roles, fields: list[Field]) -> Weight | None:
    """Return how plainly there are measurements, or other columns beside probabilities; or None if not."""
    if roles.options.bins:
        return Weight.STRONG
    scored = any(own.holds_scores for own in fields)
    rest = fields[1:] if scored and _opens_with_ids(roles, fields) else fields
    odd = [own for own in rest if own.holds_labels and not own.is_mistyped]
    words, numbers = _holding(odd, "words"), _holding(odd, "numbers")
    measured = any(own.stats.uneven for own in numbers)
    if words and any(own.column.declared == "presence" for own in rest):
        return Weight.FAIR
    if not (measured or (scored and odd)):
        return None
    numeric = [own for own in rest if own.content != "words"]
    if numbers and zeros(numbers) >= 1 / 3 and _may_be_amounts(words, numeric):
        return Weight.WEAK if scored and measured else None
    return Weight.FAIR if measured or any(own.readable for own in words) else Weight.WEAK


def matrix_claims(roles: Roles) -> Iterator[Claim]:
    """There are numbers in most of the columns: in [0, 1], or else amounts of which many are 0."""
    fields, amounts = _wide_fields(roles), roles.options.quantity is True
    odd = [own for own in fields if own.holds_labels and not own.is_mistyped]
    first = None if roles.key or not fields else fields[0]
    labels = [own for own in odd if own.content == "words" or (own is first and own.names_rows)]
    labels += [] if amounts else [own for own in _never_zero(odd, fields) if own not in labels]
    aside = set(labels)
    rest, counts = ([own for own in among if own not in aside] for among in (fields, odd))
    fractions = any(own.content == "fractions" for own in rest)
    if not rest or (odd and not amounts and _mixed_weight(roles, fields)):
        return
    if not (labels if amounts else odd):
        repeats = roles.ids_repeat and not roles.options.transaction
        weight = Weight.WEAK if repeats or roles.item else Weight.FAIR
        yield Claim(weight, "each row is a transaction, and each column an item", {})
    elif amounts:
        yield Claim(Weight.WEAK, "only the other columns hold amounts", set_aside(roles, labels))
    elif counts and (
        zeros(rest) > 0 if 2 * len(counts) >= len(rest) else zeros(counts) > 0 and not fractions
    ):
        if _may_be_amounts(labels, rest):
            yield Claim(Weight.WEAK, "the cells are amounts", set_aside(roles, labels) | {"quantity": True})
    elif 2 * len(odd) < len(fields) or (fractions and 2 * len(odd) == len(fields)):
        yield Claim(Weight.WEAK, "each other column is an item", set_aside(roles, odd))


def _never_zero(some: list[Field], fields: list[Field]) -> list[Field]:
    """Return the columns like a year or an age, which are never 0 or small where the others mostly are."""
    numbers = _holding(some, "numbers")
    found = [own for own in numbers if not zeros([own]) and min(own.stats.bounds, default=0) > 2]
    return [own for own in found if own.evidence.rows > FEW and not (own is fields[0] and own.names_rows)]


def _may_be_amounts(labels: list[Field], numeric: list[Field]) -> bool:
    """Beside words that do not name the rows, numbers are more likely attributes, unless most are 0."""
    if all(own.names_rows for own in labels):
        return all(own.content != "words" for own in labels) or (len(numeric) > 1 and zeros(numeric) >= 1 / 3)
    return len(numeric) > 2 * len(labels) and zeros(numeric) >= 0.5


def _gives_the_items(item: Field, roles: Roles) -> bool:
    """Tell whether a column called like `item` is plainly the only one with items."""
    if roles.options.item or item.column.holds_lists or is_plural(item):
        return True
    with_amounts = all(own.is_like(names.QUANTITY) for own in roles.others)
    is_long = bool(roles.key and (roles.key.repeats or with_amounts))
    return is_long or not any(own.readable for own in roles.others)


def _wide_fields(roles: Roles) -> list[Field]:
    """Return the columns that might give items. One called `item` or `label` counts only if in doubt."""
    item = roles.item
    if roles.quantity or (item and _gives_the_items(item, roles)):
        return []
    fields = [item, *roles.others] if item else roles.others
    roles.evidence.look_at(fields)
    return fields
