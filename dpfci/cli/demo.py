"""`dpfci demo` is a short tour that needs no file."""

from __future__ import annotations

import time
from collections.abc import Iterator

import dpfci

_READINGS = [
    (["Location=HKUST", "Weather=Rain", "Time=2:30-3:00", "Speed=20-30"], 0.9),
    (["Location=HKUST", "Weather=Rain", "Time=2:30-3:00"], 0.6),
    (["Location=HKUST", "Weather=Rain", "Time=2:30-3:00"], 0.7),
    (["Location=HKUST", "Weather=Rain", "Time=2:30-3:00", "Speed=20-30"], 0.9),
]
"""This is Table I of Tong, Chen and Ding (2012)."""
_GENERATED = "T20I10D30KP40"


def tour() -> Iterator[str]:
    """Give the demo's paragraphs, each as soon as it is computed."""
    rows, probabilities = zip(*_READINGS, strict=True)
    yield "1. The traffic example of Tong, Chen and Ding: four sensor readings, each true with a probability."
    yield "\n".join(f"   {' '.join(row)} : {probability}" for row, probability in _READINGS)
    traffic = dpfci.Database.from_rows(rows, probabilities)
    yield "Which itemsets occur at least twice and are closed, with a probability above 0.8?"
    yield repr(dpfci.mine(traffic, min_support=2))
    yield "2. Why is rain at HKUST not among them?"
    yield dpfci.explain(traffic, ["Location=HKUST", "Weather=Rain"], min_support=2).to_text(transactions=0)
    yield f"3. A generated database, {_GENERATED}, with Gaussian probabilities, at a support of 5%."
    generated = dpfci.generate(_GENERATED, seed=1)
    began = time.perf_counter()
    result = dpfci.mine(generated, min_support="5%")
    yield f"{result.summary()}\nMined in {time.perf_counter() - began:.2f} s.\n{result.to_text(5)}"
    yield "Next, with a file of your own: dpfci discover FILE -o report.html"
