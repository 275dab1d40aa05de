"""Invent the data in examples/, and draw the pictures of it that the README and the tutorial show.

    scripts/_venv test python scripts/make_examples.py

The picture of the report needs Chromium on the PATH.
"""

from __future__ import annotations

import random
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import dpfci

ROOT = Path(__file__).parent.parent
IMAGES, CHECKED = 2000, 600
SCENES = [
    (0.22, ["wet road", "umbrella"]),
    (0.10, ["wet road", "puddle"]),
    (0.22, ["cyclist", "helmet", "bike lane"]),
    (0.20, ["night", "headlights"]),
    (0.09, ["night", "taxi"]),
    (0.13, ["bus", "bus stop"]),
    (0.08, ["bus stop", "umbrella"]),
    (0.15, ["roadworks", "traffic cone"]),
    (0.08, ["roadworks", "truck"]),
    (0.12, ["dog", "park"]),
    (0.08, ["child", "park"]),
    (0.07, ["cyclist", "park"]),
]
"""Each scene has its share of the images, and the labels that it brings."""
IN_GLARE = ["snow", "white van"]
"""The detector reports both of these in bright light, although they have nothing to do with each other."""
LABELS = sorted({"car", *IN_GLARE}.union(*(own for _, own in SCENES)))


def true_labels(draw: Callable[[], float]) -> set[str]:
    labels = {label for label in LABELS if draw() < (0.8 if label == "car" else 0.03)}
    for share, brought in SCENES:
        if draw() < share:
            labels |= {label for label in brought if draw() < 0.9}
    return labels or {"car"}


def write_data(folder: Path) -> None:
    draw = random.Random(1).random
    scores, checked = ["image,label,score,near_miss"], ["image,label"]
    sample = set(random.Random(2).sample(range(IMAGES), CHECKED))
    for number in range(IMAGES):
        image, labels, glare = f"img{number:04}", true_labels(draw), draw() < 0.12
        risky = labels >= {"cyclist", "wet road"} or labels >= {"night", "roadworks"}
        near_miss = "yes" if draw() < (0.7 if risky else 0.06) else "no"
        for label in LABELS:
            is_reported = label in labels or (glare and label in IN_GLARE)
            if is_reported or draw() < 0.02:
                score = 1 - 0.4 * draw() ** 2 if is_reported else 0.1 + 0.4 * draw()
                scores.append(f"{image},{label},{score:.2f},{near_miss}")
        checked += [f"{image},{label}" for label in sorted(labels) if number in sample]
    for name, lines in (("street.csv", scores), ("street-checked.csv", checked)):
        (folder / name).write_text("\n".join(lines) + "\n")


def draw_pictures(data: Path, docs: Path) -> None:
    from playwright.sync_api import sync_playwright

    found = dpfci.discover(data / "street.csv", truth=data / "street-checked.csv")
    found.sort("lift", descending=True)[:5].plot(docs / "tutorial.png", title="The five of highest lift")
    contrast = dpfci.contrast(data / "street.csv", "near_miss", 30, distinct=True)
    contrast.plot(docs / "tutorial-finding.png")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        dpfci.discover(data / "street.csv", output=Path(folder, "report.html"))
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1150, "height": 850})
        page.goto(Path(folder, "report.html").as_uri())
        page.screenshot(path=docs / "report.png")


if __name__ == "__main__":
    write_data(ROOT / "examples")
    draw_pictures(ROOT / "examples", ROOT / "docs")
