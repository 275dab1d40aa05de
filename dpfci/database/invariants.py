"""What the kernels take for granted of a database's arrays, checked where the arrays come from outside."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.database.lists import first_repeat
from dpfci.database.rivalry import NO_GROUP, fit_to_one
from dpfci.errors import InputError


def checked_copies(
    offsets: Any,
    items: Any,
    labels: Any,
    row_probabilities: Any,
    item_probabilities: Any,
    row_ids: Any,
    record_offsets: Any,
    rival_groups: Any,
) -> dict[str, Any]:
    """Check that the arrays make a database, and return typed copies of those that its hash covers."""
    labels = _labels(labels)
    items = _copy("items", items, np.int32, 0, len(labels) - 1, "the code of a label")
    offsets = _offsets("offsets", offsets, len(items), "`items`")
    rows = len(offsets) - 1
    check_size(rows, "transactions")
    check_size(len(items), "items in all transactions")
    if (entry := first_repeat(offsets, items, np.full(len(labels), -1, np.int32))) >= 0:
        raise _invalid(f"row {arrays.row_of(offsets, entry)} holds the code {items[entry]} twice")
    row_probabilities = _copy("row_probabilities", row_probabilities, np.float64, 0, 1, "from 0 to 1")
    _check_length("row_probabilities", row_probabilities, rows, "row")
    if item_probabilities is not None:
        item_probabilities = _copy(
            "item_probabilities", item_probabilities, np.float64, 5e-324, 1, "above 0 and at most 1"
        )
        _check_length("item_probabilities", item_probabilities, len(items), "entry of `items`")
    if record_offsets is not None:
        record_offsets = _offsets("record_offsets", record_offsets, rows, "rows")
        if excess := fit_to_one(record_offsets, np.zeros(rows, np.int32), row_probabilities, scale=True):
            raise _invalid(f"the `row_probabilities` of record {excess.owner} sum to {excess.total:.7g}")
    if rival_groups is not None:
        rival_groups = _copy("rival_groups", rival_groups, np.int32, NO_GROUP, len(labels), "a group or -1")
        _check_length("rival_groups", rival_groups, len(labels), "label")
        values = np.ones(len(items)) if item_probabilities is None else item_probabilities
        if excess := fit_to_one(offsets, rival_groups[items], values, scale=True):
            raise _invalid(
                f"in row {excess.owner}, the rival labels of group {excess.group} sum to {excess.total:.7g}"
            )
    if row_ids is not None:
        if not isinstance(row_ids, pa.Array):
            raise _invalid("`row_ids` must be a pyarrow array")
        _check_length(
            "row_ids", row_ids, rows if record_offsets is None else len(record_offsets) - 1, "record"
        )
    return {
        "offsets": offsets,
        "items": items,
        "labels": labels,
        "row_probabilities": row_probabilities,
        "item_probabilities": item_probabilities,
        "record_offsets": record_offsets,
        "rival_groups": rival_groups,
    }


def _invalid(cause: str) -> InputError:
    return InputError(
        f"these arrays are not a valid database: {cause}. Database.from_rows and from_items take plain lists"
    )


def _offsets(name: str, values: Any, end: int, things: str) -> NDArray[np.int64]:
    offsets = _copy(name, values, np.int64, 0, end, f"a place among the {things}")
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != end or (np.diff(offsets) < 0).any():
        raise _invalid(f"`{name}` must rise from 0 to the number of {things}, {end:,}")
    return offsets


def _labels(labels: Any) -> pa.Array:
    if not isinstance(labels, pa.Array) or labels.type not in (pa.string(), pa.int64()) or labels.null_count:
        raise _invalid("`labels` must be a pyarrow array of string or int64, with none missing")
    if len(labels) > 1 and pc.less(labels[:-1], labels[1:]).false_count:
        raise _invalid("`labels` must be distinct, and in ascending order")
    return pa.concat_arrays([labels])


def _copy(name: str, values: Any, dtype: Any, low: float, high: float, wanted: str) -> NDArray[Any]:
    whole = np.issubdtype(dtype, np.integer)
    try:
        given = np.array(values)
    except ValueError:
        given = np.array(None)
    if given.ndim != 1 or (given.size and given.dtype.kind not in ("iu" if whole else "iuf")):
        raise _invalid(f"`{name}` must be a flat array of {'integers' if whole else 'numbers'}")
    given = given if whole else given.astype(dtype, copy=False)
    if given.size and not low <= given.min() <= given.max() <= high:
        place = int(np.argmin((given >= low) & (given <= high)))
        raise _invalid(f"`{name}[{place}]` is {given[place]}, which is not {wanted}")
    return given.astype(dtype, copy=False)


def _check_length(name: str, values: Any, wanted: int, each: str) -> None:
    if len(values) != wanted:
        raise _invalid(f"`{name}` has {len(values):,} values, and needs one for each {each}: {wanted:,}")
