"""The papers' data sets, or generated ones in their place."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

import dpfci
from dpfci import Database, InputError
from dpfci.generator.synthetic import draw_probabilities

_SYNTHETIC = "T20I10D30KP40"
_SHORT = "T12I8D200P14"
"""This data is dense, and so short that closedness is often in doubt. It also stands in for Mushroom."""
_FOR_PETERSON = ("T12I8D3KP20", "T10I6D8KP24")


@dataclass(frozen=True)
class Dataset:
    name: str
    database: Database

    def redrawn(self, mean: float, variance: float) -> Dataset:
        probabilities = draw_probabilities(len(self.database), mean, variance)
        return replace(self, database=replace(self.database, row_probabilities=probabilities))

    def certain(self) -> Dataset:
        return replace(self, database=replace(self.database, row_probabilities=np.ones(len(self.database))))


def _generated(name: str, on: str = "rows") -> Dataset:
    return Dataset(name, cast(Database, dpfci.generate(name, mean=0.8, variance=0.1, on=on)))


def _read(name: str, folder: Path, on: str, stem: str) -> Dataset:
    path = folder / on / f"{stem}.txt.gz"
    database = dpfci.read(path)
    if (database.item_probabilities is None) != (on == "rows"):
        raise InputError(f"{path} must have its probabilities on the {on}")
    return Dataset(name, database)


@dataclass(frozen=True)
class Datasets:
    mushroom: Dataset
    synthetic: Dataset
    short: Dataset
    peterson: tuple[Dataset, ...]

    @staticmethod
    def load(folder: Path | None) -> Datasets:
        mushroom = short = _generated(_SHORT).redrawn(0.5, 0.25)
        if folder is None:
            peterson = tuple(_generated(name, on="items") for name in _FOR_PETERSON)
        else:
            mushroom = _read("Mushroom", folder, "rows", "mushroom")
            peterson = tuple(
                _read(f"Peterson's {name}", folder, "items", f"peterson-{name.lower()}")
                for name in ("chess", "Mushroom")
            )
        return Datasets(mushroom, _generated(_SYNTHETIC), short, peterson)
