"""How well a signal finds known noise."""

import numpy as np
import pandas as pd


def auc(suspicion: np.ndarray, noisy: np.ndarray) -> float:
    """The chance that a noisy sample is more suspect than a clean one; ties count half."""
    positives, negatives = int(noisy.sum()), int((~noisy).sum())
    if not positives or not negatives:
        return float("nan")
    rank_sum = pd.Series(suspicion).rank()[noisy].sum()
    return float(rank_sum - positives * (positives + 1) / 2) / (positives * negatives)
