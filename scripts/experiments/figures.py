"""What each figure measures: Figs. 5 to 12 of Tong, Chen and Ding, and the slides of Peterson and Tang."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

import dpfci
from scripts.experiments import systems
from scripts.experiments.datasets import Dataset, Datasets
from scripts.experiments.drawing import LETTERS, Chart, Panel
from scripts.experiments.measuring import (
    DEFAULT,
    FINISHED,
    SKIPPED,
    Setting,
    agreement,
    itemsets,
    median_seconds,
    mine,
    time_system,
)

Row = dict[str, Any]

# Every sweep goes from its easiest point to its hardest. The paper's supports end at 0.2.
_MUSHROOM_SUPPORTS = (0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)
_SYNTHETIC_SUPPORTS = (0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)
_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.1)
_TOLERANCES = (0.3, 0.25, 0.2, 0.15, 0.1, 0.05)
_MUSHROOM, _SYNTHETIC = Setting(0.4), Setting(0.3)
_LOW = Setting(0.1)
"""At this setting on Mushroom, the curves of all the prunings have parted."""
_SAMPLING = Setting(0.01)
"""At this setting on Mushroom, the bounds leave itemsets to be sampled."""
_SHORT = Setting(0.1)
"""At this setting on the short data, the bounds leave many itemsets to be sampled."""
_PRUNINGS = ("MPFCI", "NoCH", "NoSuper", "NoSub", "NoBound")
_NO_TIME_LIMIT = 1e6


class Sweep(NamedTuple):
    """One parameter takes the values, and the others stay as in the setting."""

    dataset: Dataset
    setting: Setting
    varied: str
    values: Sequence[float]

    @property
    def title(self) -> str:
        return self.dataset.name + ("" if self.varied == "min_sup" else f", min_sup {self.setting.min_sup}")

    def settings(self) -> list[Setting]:
        return [self.setting._replace(**{self.varied: value}) for value in self.values]


class Study:
    """A study holds the data and limits of one run. Figures that share a point share its measurement."""

    def __init__(self, datasets: Datasets, quick: bool, time_limit: float) -> None:
        self.datasets, self.quick = datasets, quick
        self.time = functools.cache(functools.partial(time_system, time_limit=time_limit))

    def points(self, values: Sequence[float]) -> Sequence[float]:
        """Return the values, or every other one in a quick run."""
        return values[::2] if self.quick else values

    def support_sweeps(self) -> list[Sweep]:
        return [
            Sweep(self.datasets.mushroom, _MUSHROOM, "min_sup", _MUSHROOM_SUPPORTS),
            Sweep(self.datasets.synthetic, _SYNTHETIC, "min_sup", _SYNTHETIC_SUPPORTS),
        ]

    def sweeps(self, varied: str, values: Sequence[float]) -> list[Sweep]:
        """Return sweeps at the paper's two default supports, and at a lower one."""
        mushroom, synthetic = self.datasets.mushroom, self.datasets.synthetic
        cases = (mushroom, _MUSHROOM), (synthetic, _SYNTHETIC), (mushroom, _LOW)
        return [Sweep(dataset, setting, varied, self.points(values)) for dataset, setting in cases]


def _chart(title: str, columns: int, parts: Sequence[tuple[Panel, Sequence[Row]]]) -> Chart:
    """Return a chart of panels and their rows. Its table marks each row with its panel's letter."""
    rows = [{"panel": letter, **row} for letter, (_, own) in zip(LETTERS, parts, strict=False) for row in own]
    return Chart(title, pd.DataFrame(rows).convert_dtypes(), [panel for panel, _ in parts], columns)


def _timings(study: Study, sweep: Sweep, system: str) -> Iterator[Row]:
    """Yield a system's times along a sweep. After a time-out, the harder points are skipped."""
    numbers = {"status": FINISHED}
    for setting in sweep.settings():
        in_time = numbers["status"] == FINISHED
        numbers = study.time(system, sweep.dataset.database, setting) if in_time else {"status": SKIPPED}
        yield {"data": sweep.dataset.name, "system": system, **setting._asdict(), **numbers}


def _time_chart(study: Study, title: str, names: Sequence[str], sweeps: Sequence[Sweep]) -> Chart:
    parts = [
        (
            Panel(sweep.title, sweep.varied, ("seconds",)),
            [row for system in (*names, DEFAULT) for row in _timings(study, sweep, system)],
        )
        for sweep in sweeps
    ]
    return _chart(title, 3 if len(sweeps) == 3 else 2, parts)


def naive(study: Study) -> Chart:
    return _time_chart(study, "Fig. 5: MPFCI and Naive", ("MPFCI", "Naive"), study.support_sweeps())


def by_support(study: Study) -> Chart:
    return _time_chart(study, "Fig. 6: time against min_sup", _PRUNINGS, study.support_sweeps())


def by_threshold(study: Study) -> Chart:
    return _time_chart(study, "Fig. 7: time against pfct", _PRUNINGS, study.sweeps("pfct", _THRESHOLDS))


def by_epsilon(study: Study) -> Chart:
    return _time_chart(study, "Fig. 8: time against epsilon", _PRUNINGS, study.sweeps("epsilon", _TOLERANCES))


def by_delta(study: Study) -> Chart:
    return _time_chart(study, "Fig. 9: time against delta", _PRUNINGS, study.sweeps("delta", _TOLERANCES))


def compression(study: Study) -> Chart:
    mushroom, parts = study.datasets.mushroom, []
    certain = mushroom.certain().database
    for mean, variance, dataset in ((0.8, 0.1, mushroom.redrawn(0.8, 0.1)), (0.5, 0.25, mushroom)):
        rows = []
        for min_sup in study.points((0.3, 0.25, 0.2, 0.15, 0.1)):
            counts = {
                prefix + name: len(mine(database, Setting(min_sup), kind=kind))
                for prefix, database in (("", certain), ("P", dataset.database))
                for name, kind in (("FI", "frequent"), ("FCI", "closed"))
            }
            rows.append(
                {"data": dataset.name, "mean": mean, "variance": variance, "min_sup": min_sup, **counts}
            )
        title = f"{dataset.name}, mean {mean}, variance {variance}"
        parts.append((Panel(title, "min_sup", ("FI", "FCI", "PFI", "PFCI"), "itemsets"), rows))
    return _chart("Fig. 10: how many itemsets of each sort", 2, parts)


@functools.cache
def _quality(system: str, database: dpfci.Database, setting: Setting) -> Row:
    """Compare a system with the exact answer. `largest_error` is over the itemsets that both hold."""
    result = mine(database, setting, method="exact")
    exact = dict(zip(itemsets(result), result.to_arrow()["probability"].to_pylist(), strict=True))
    outcome = systems.run(system, database, setting.options(database), _NO_TIME_LIMIT)
    found = outcome.itemsets or {}
    return {
        **agreement(found, exact),
        "largest_error": max((abs(found[x] - exact[x]) for x in found.keys() & exact), default=0.0),
        "sampled": outcome.counters["sampled"],
        "samples": outcome.counters["samples"],
    }


def approximation(study: Study) -> Chart:
    """Chart Fig. 11. At the paper's support MPFCI has nothing to sample, so NoBound is there too."""
    cases = (
        (study.datasets.mushroom, _MUSHROOM, ("MPFCI", "NoBound")),
        (study.datasets.mushroom, _SAMPLING, ("MPFCI",)),
        (study.datasets.short, _SHORT, ("MPFCI",)),
    )
    parts = []
    for varied in ("epsilon", "delta"):
        for dataset, setting, names in cases:
            sweep = Sweep(dataset, setting, varied, study.points(_TOLERANCES))
            rows = [
                {"data": dataset.name, "system": system, **point._asdict()}
                | _quality(system, dataset.database, point)
                for system in names
                for point in sweep.settings()
            ]
            parts.append((Panel(sweep.title, varied, ("precision", "recall")), rows))
    return _chart("Fig. 11: sampling against the exact answer", 3, parts)


def breadth_first(study: Study) -> Chart:
    paper, _, low = study.sweeps("pfct", _THRESHOLDS)
    sweeps = [*study.support_sweeps(), paper, low]
    return _time_chart(study, "Fig. 12: depth first and breadth first", ("MPFCI", "BFS"), sweeps)


def _poisson_point(dataset: Dataset, min_support: int, min_probability: float) -> tuple[Row, Row]:
    """Return the row of times, and the row of precision and recall."""
    thresholds = {"min_support": min_support, "min_probability": min_probability}
    mine_by = functools.partial(
        dpfci.mine, dataset.database, min_support, min_probability, workers=1, progress=False
    )
    exact, approximate = (functools.partial(mine_by, method=method) for method in ("exact", "poisson"))
    quality = agreement(itemsets(approximate()), itemsets(exact()))
    times = median_seconds({"exact_seconds": exact, "poisson_seconds": approximate})
    point = {"data": dataset.name, **thresholds}
    return point | times, point | quality


def poisson(study: Study) -> Chart:
    """Chart the slides, with two panels to a sweep: its times, and below them precision and recall."""
    support, probability = 300, 0.9
    sweeps = {
        "min_support": (
            f"probability {probability}",
            [(int(count), probability) for count in study.points((800, 600, 400, 300, 200, 150, 100))],
        ),
        "min_probability": (
            f"support {support}",
            [(support, threshold) for threshold in study.points((0.99, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01))],
        ),
    }
    times, qualities = [], []
    for dataset in study.datasets.peterson:
        for varied, (fixed, points) in sweeps.items():
            title = f"{dataset.name}, {fixed}"
            timed, scored = zip(*(_poisson_point(dataset, *point) for point in points), strict=True)
            times.append((Panel(title, varied, ("exact_seconds", "poisson_seconds"), "seconds"), timed))
            qualities.append((Panel(title, varied, ("precision", "recall")), scored))
    return _chart("The slides: Poisson against exact probabilistic support", 4, times + qualities)


FIGURES: dict[str, Callable[[Study], Chart]] = {
    "fig05": naive,
    "fig06": by_support,
    "fig07": by_threshold,
    "fig08": by_epsilon,
    "fig09": by_delta,
    "fig10": compression,
    "fig11": approximation,
    "fig12": breadth_first,
    "slides": poisson,
}
