"""Tables in which a naive contrast finds what is not there. With `effect`, the pair a, b really matters."""

import numpy as np
import pandas as pd

ITEMS = list("abcdef")


def _table(rng, chances, effect, marked, **columns):
    items = rng.random(chances.shape) < chances
    items[:, :2] |= (marked & (rng.random(len(items)) < effect))[:, None]
    return pd.DataFrame(items.astype(float), columns=ITEMS).assign(**columns)


def by_age(rng, effect, rows=400):
    age = rng.integers(0, 6, rows)
    ill = rng.random(rows) < 0.05 + 0.13 * age
    chances = 0.1 + 0.1 * np.abs(age[:, None] - np.array([0, 0, 5, 5, 2, 3]))
    return _table(rng, chances, effect, ill, age=age, ill=ill), {"by": "ill", "strata": "age"}


def _subjects(rng, count=40, fewest=3, most=15):
    subject = np.arange(count).repeat(rng.integers(fewest, most, count))
    return subject, rng.beta(1.5, 3, (count, len(ITEMS)))[subject]


def by_subject(rng, effect):
    subject, chances = _subjects(rng)
    ill = (rng.permutation(40) < 15)[subject]
    return _table(rng, chances, effect, ill, subject=subject, ill=ill), {"by": "ill", "blocks": "subject"}


def longer_blocks(rng, effect):
    """The small group has the long blocks."""
    subject = np.arange(60).repeat([30] * 15 + [5] * 45)
    chances, ill = rng.beta(1.5, 3, (60, len(ITEMS)))[subject], subject < 15
    return _table(rng, chances, effect, ill, subject=subject, ill=ill), {"by": "ill", "blocks": "subject"}


def paired_blocks(rng, effect):
    """Each subject has a run of both groups, and each run has its own habits."""
    run, chances = _subjects(rng, 60)
    ill = run % 2 == 1
    return _table(rng, chances, effect, ill, subject=run // 2, ill=ill), {"by": "ill", "blocks": "subject"}


def subjects_by_age(rng, effect):
    """Subjects grow older, so a block lies in several strata."""
    subject, chances = _subjects(rng, 80)
    born = rng.integers(0, 4, 80)
    age, ill = born[subject] + (rng.random(len(subject)) < 0.3), (rng.random(80) < 0.1 + 0.2 * born)[subject]
    frame = _table(rng, chances * (0.4 + 0.3 * age[:, None]), effect, ill, subject=subject, age=age, ill=ill)
    return frame, {"by": "ill", "strata": "age", "blocks": "subject"}


def outcome(rng, effect, rows=400):
    level = rng.lognormal(0, 0.6, rows)
    return _table(rng, np.full((rows, 6), 0.3), effect, level > 1.3, level=level), {"outcome": "level"}


def outcome_by_age(rng, effect):
    frame, _ = by_age(rng, 0)
    noise = rng.normal(size=len(frame))
    frame.loc[(noise > 0.5) & (rng.random(len(frame)) < effect), ["a", "b"]] = 1
    return frame.drop(columns="ill").assign(level=10 * frame.age + noise), {
        "outcome": "level",
        "strata": "age",
    }


def outcome_by_subject(rng, effect):
    subject, chances = _subjects(rng, 60)
    level = rng.normal(size=60)[subject]
    frame = _table(rng, chances, effect, level > 0.3, subject=subject, level=level)
    return frame, {"outcome": "level", "blocks": "subject"}


def outcome_within_subject(rng, effect):
    subject, chances = _subjects(rng)
    noise = rng.normal(size=len(subject))
    frame = _table(
        rng, chances, effect, noise > 0.3, subject=subject, level=rng.normal(size=40)[subject] + noise
    )
    return frame, {"outcome": "level", "blocks": "subject"}


def unasked(rng, effect, gaps=(0.05, 0.6), share=0.3, rows=600):
    ill = rng.random(rows) < share
    frame = _table(rng, np.tile([0.3, 0.3, 0.5, 0.15, 0.1, 0.7], (rows, 1)), effect, ill)
    unknown = rng.random((rows, 1)) < np.where(ill, gaps[1], gaps[0])[:, None]
    return frame.mask(unknown & (rng.random(frame.shape) < 0.95)).assign(ill=ill), {"by": "ill"}


def hardly_asked(rng, effect):
    return unasked(rng, effect, (0, 0.93), 0.5, 1500)


def unasked_majority(rng, effect):
    return unasked(rng, effect, (0.85, 0), 0.15, 1200)


def everything(rng, effect):
    frame, options = subjects_by_age(rng, effect)
    frame[ITEMS] = frame[ITEMS].mask(rng.random((len(frame), 6)) < np.where(frame.ill, 0.4, 0.05)[:, None])
    return frame, options


DESIGNS = [
    by_age,
    by_subject,
    longer_blocks,
    paired_blocks,
    subjects_by_age,
    outcome,
    outcome_by_age,
    outcome_by_subject,
    outcome_within_subject,
    unasked,
    hardly_asked,
    unasked_majority,
    everything,
]
