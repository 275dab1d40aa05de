"""One spelling for labels that look the same."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.wording import canonical


def respelled(labels: pa.Array) -> pa.Array:
    """In their canonical spellings, so that some may now be equal. The same object if none changes."""
    if not pa.types.is_string(labels.type):
        return labels
    foreign = pc.invert(pc.string_is_ascii(labels))
    if not foreign.true_count:
        return labels
    old = labels.filter(foreign).to_pylist()
    new = list(map(canonical, old))
    return labels if new == old else pc.replace_with_mask(labels, foreign, arrays.strings_of(new))
