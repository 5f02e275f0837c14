"""Finite-sample bounds: the value that a new video exceeds with at most a given probability."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from fakeradar.evaluation.auc import FloatArray

# A data set counts as at most this many videos, so that the largest does not decide.
_MAX_EFFECTIVE_SET_SIZE = 20
# A smaller set's own bound is one of its most extreme videos, so the thresholds would widen with every such set.
MIN_BOUNDED_SET_SIZE = 30


class Bound(NamedTuple):
    value: float
    is_conformal: bool
    """False if there were too few values, and the bound assumes that they are normally distributed."""


def count_required_videos(rate: float) -> int:
    """Return the fewest videos that give a conformal bound for `rate`."""
    return math.ceil(1 / rate - 1 - 1e-9)


def compute_set_weights(datasets: NDArray[np.str_]) -> FloatArray:
    """Return a weight of 1 for each video, scaled down in data sets above the maximum effective size."""
    _, indices, sizes = np.unique(datasets, return_inverse=True, return_counts=True)
    return np.minimum(1.0, _MAX_EFFECTIVE_SET_SIZE / sizes[indices])


def compute_upper_bound(
    values: FloatArray, datasets: NDArray[np.str_], rate: float, min_set_size: int = MIN_BOUNDED_SET_SIZE
) -> Bound:
    """Bound `values` at `rate` over all data sets together, and on each of at least `min_set_size` videos."""
    if len(values) < count_required_videos(rate):
        return Bound(_compute_student_bound(values, rate), is_conformal=False)
    names, sizes = np.unique(datasets, return_counts=True)
    parts = [values, *(values[datasets == name] for name in names[sizes >= min_set_size])]
    bounds = [compute_conformal_bound(part, np.ones(len(part)), rate) for part in parts]
    weights = compute_set_weights(datasets)
    # Scaled to sum to Kish's effective sample size, so that equal weights become 1.
    bounds.append(compute_conformal_bound(values, weights * weights.sum() / (weights @ weights), rate))
    return Bound(max(bound for bound in bounds if bound is not None), is_conformal=True)


def compute_conformal_bound(values: FloatArray, weights: FloatArray, rate: float) -> float | None:
    """Return the lowest of `values` that a new, exchangeable value of weight 1 exceeds with probability <= `rate`.

    With unit weights this is the k-th highest of n, for k = floor(rate * (n + 1)). None where k would be 0.
    """
    order = np.argsort(-values)
    weight_above = weights[order].cumsum() - weights[order]
    is_allowed = 1 + weight_above <= rate * (weights.sum() + 1) + 1e-9
    return float(values[order][is_allowed][-1]) if is_allowed.any() else None


def _compute_student_bound(values: FloatArray, rate: float) -> float:
    """Return Student's prediction limit, which widens as `values` get fewer, or their maximum if that is higher."""
    if (count := len(values)) < 2:
        return math.inf
    margin = stdtrit(count - 1, 1 - rate) * values.std(ddof=1) * math.sqrt(1 + 1 / count)
    return float(max(values.max(), values.mean() + margin))
