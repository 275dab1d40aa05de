"""Small data would always be laid out in the same way. These put it into each of the searches' layouts."""

from dpfci.engines.rows import goal, plan
from dpfci.engines.support import plan as support

ROW_LAYOUTS = {
    "columns": {},
    "lists": {"few_items": 0, "dense_share": 0, "merging_items": 0},
    "units": {"merging_items": 64, "merge_from": 2},
}


def lay_out(monkeypatch, layout):
    monkeypatch.setattr(plan, "rows_goal", lambda *given: goal.rows_goal(*given) | ROW_LAYOUTS[layout])
    monkeypatch.setattr(support, "_is_dense", lambda *_: layout != "lists")
    monkeypatch.setattr(support, "_goes_by_passes", lambda *_: False)
    if layout == "units":
        sum_in_passes(monkeypatch)


def sum_in_passes(monkeypatch):
    """Any data takes the passes that many rows of scores do, but at thresholds too fine for those."""
    monkeypatch.setattr(support, "_is_dense", lambda *_: True)
    monkeypatch.setattr(
        support,
        "_goes_by_passes",
        lambda census, options, counts: (options.min_expected_support or 1) > 0.01,
    )
