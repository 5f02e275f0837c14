import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from fakeradar.evaluation.calibration import LabeledLogits, fit_calibration, fit_thresholds
from fakeradar.evaluation.thresholds import compute_upper_bound
from fakeradar.models.quality import QUALITY_LIMITS
from tests.evaluation.logit_videos import make_validation_videos


def test_platt_scaling_is_a_logistic_regression_with_balanced_classes():
    is_fake = np.arange(30_000) >= 5_000
    logits = np.random.default_rng(0).normal(4 + 3 * is_fake, 2)
    reference = LogisticRegression(class_weight="balanced", alpha=1e-9).fit(logits[:, None], is_fake)
    actual = LabeledLogits(logits, is_fake, np.full(len(logits), "")).fit_platt_scaling()
    assert actual == pytest.approx((reference.coef_.item(), reference.intercept_.item()), rel=0.01)


@pytest.mark.parametrize(
    ("count", "rate", "distribution"), [(19, 0.05, "lognormal"), (60, 0.1, "lognormal"), (7, 0.01, "normal")]
)
def test_a_new_value_exceeds_the_bound_at_no_more_than_the_rate(count, rate, distribution):
    samples = getattr(np.random.default_rng(0), distribution)(size=(1500, count + 50))
    bounds = [compute_upper_bound(sample[:count], np.full(count, ""), rate).value for sample in samples]
    assert 0.7 * rate < (samples[:, count:] > np.array(bounds)[:, None]).mean() < 1.15 * rate


def test_thin_validation_widens_the_uncertain_range_and_says_so():
    rng = np.random.default_rng(0)
    reals, fakes = rng.normal(0, 1, 400), rng.normal(3, 1, 400)
    ample, thin = (fit_calibration(make_validation_videos(reals[:n], fakes), [], 0.01, 0.1) for n in (400, 7))
    assert not ample.caveats
    assert "7 real validation videos, and a rate of 1% needs 99" in thin.caveats["threshold"]
    assert thin.threshold > thin.score(reals[:7].max() + 0.5)
    sample = [make_validation_videos(reals, fakes)]
    assert fit_thresholds(thin, sample, None, 0.1).caveats == thin.caveats
    assert not fit_thresholds(thin, sample, 0.01, None).caveats


def test_a_large_easy_set_does_not_set_the_thresholds():
    rng = np.random.default_rng(0)
    easy = make_validation_videos(rng.normal(-6, 1, 1000), rng.normal(6, 1, 1000), "easy")
    hard = make_validation_videos(rng.normal(1, 1, 40), rng.normal(2, 1, 40), "hard")
    calibration = fit_calibration(easy + hard, [], 0.05, 0.1)
    assert calibration.is_fake(calibration.score(rng.normal(1, 1, 5000))).mean() < 0.1


@pytest.mark.parametrize(("set_count", "rate"), [(8, 0.05), (16, 0.1)])
def test_many_small_sets_of_one_distribution_do_not_widen_the_bound(set_count, rate):
    datasets = np.arange(set_count).repeat(20).astype(str)
    samples = np.random.default_rng(0).uniform(size=(200, len(datasets)))
    exceedance = 1 - np.mean([compute_upper_bound(sample, datasets, rate).value for sample in samples])
    assert 0.8 * rate < exceedance < 1.1 * rate


def test_a_small_set_has_its_own_bound_only_from_min_set_size():
    reals, fakes = np.linspace(-3, 0, 29), np.linspace(4, 6, 29)
    videos = [video for name in "abcd" for video in make_validation_videos(reals, fakes - 4, name)]
    videos += make_validation_videos([*reals[1:], 3], fakes - 4, "small")
    pooled, bounded = (fit_calibration(videos, [], 0.05, 0.1, min_set_size) for min_set_size in (30, 29))
    assert pooled.threshold < bounded.threshold == pytest.approx(bounded.score(np.array(3.0)))


def test_thresholds_also_hold_on_compressed_copies():
    reals, fakes = np.linspace(-2, 0, 30), np.linspace(1, 3, 30)
    copies = make_validation_videos(reals + 2, fakes - 2)
    calibration = fit_calibration(make_validation_videos(reals, fakes), copies, 0.05, 0.1)
    assert calibration.is_fake(calibration.score(reals + 2)).mean() <= 0.05
    assert (calibration.score(fakes - 2) < calibration.real_threshold).mean() <= 0.1


def test_quality_limits_relax_only_for_a_model_validated_on_worse_faces():
    good, small = (fit_calibration(make_validation_videos([0, 1], [2, 3], size=s), [], 0.05, 0.1) for s in (200, 32))
    assert (good.quality_limits, small.quality_limits.size) == (QUALITY_LIMITS, 24)


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 60), st.floats(-5, 50))
def test_calibration_keeps_the_order_and_both_rates(seed, real_count, fake_count, gap):
    rng = np.random.default_rng(seed)
    reals, fakes = rng.normal(0, 1, real_count), rng.normal(gap, 1, fake_count)
    calibration = fit_calibration(make_validation_videos(reals, fakes), [], 0.05, 0.1)
    assert calibration.slope > 0
    assert calibration.real_threshold < 0.5 < calibration.threshold
    assert calibration.is_fake(calibration.score(reals)).mean() <= 0.05
    assert (calibration.score(fakes) < calibration.real_threshold).mean() <= 0.1
    assert len(calibration.caveats) == (real_count < 19) + (fake_count < 9)
