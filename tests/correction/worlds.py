"""Scores beside a truth that is known, because it was drawn first."""

import numpy as np
import pandas as pd


def scored(seed, records=3000, labels=6, sharpness=2.0, overconfidence=1.0, share=0.25):
    """Return scores and truth. Each odd label mostly copies the one before, which its score does not show."""
    rng = np.random.default_rng(seed)
    truth = rng.random((records, labels)) < share
    truth[:, 1::2] = np.where(rng.random((records, labels // 2)) < 0.8, truth[:, :-1:2], truth[:, 1::2])
    evidence = sharpness * (rng.normal(size=truth.shape) + sharpness * (truth - 0.5))
    scores = 1 / (1 + np.exp(-overconfidence * (evidence + np.log(share / (1 - share)))))
    names = [f"l{number:03}" for number in range(labels)]
    return (
        pd.DataFrame(own, columns=names).rename_axis("id").reset_index() for own in (scores.round(4), truth)
    )


def softmax(seed, records=2000, labels=5):
    """Return an overconfident softmax, and each record's one true label."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(labels, records, p=np.arange(1, labels + 1) / np.arange(1, labels + 1).sum())
    odds = np.exp(4 * (rng.normal(size=(records, labels)) + 1.5 * np.eye(labels)[truth]))
    names = np.array([f"l{number:03}" for number in range(labels)])
    scores = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=names)
    return scores.rename_axis("id").reset_index(), pd.DataFrame({"id": range(records), "label": names[truth]})


def count(truth, itemset):
    return int(truth[list(itemset)].all(axis=1).sum())
