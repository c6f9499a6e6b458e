import numpy as np
import pytest
from scipy import stats

from firstalarm.studies.compare.statistics import (
    Finding,
    across,
    bootstrap,
    cohens_d,
    friedman,
    holm,
    wilcoxon,
)


def test_wilcoxon_of_a_clean_sweep_is_two_over_two_to_the_n():
    assert wilcoxon(np.arange(1.0, 7), np.zeros(6)).value == 2 / 64
    assert wilcoxon(np.zeros(40), np.ones(40)).value == pytest.approx(2 / 2**40)


@pytest.mark.parametrize(("count", "levels"), [(7, 4), (8, 5), (9, 10**9), (30, 10**9)])
def test_wilcoxon_agrees_with_scipy_with_and_without_ties(count, levels):
    rng = np.random.default_rng(count)
    gaps = rng.integers(1, levels, count) * rng.choice([-1.0, 1, 1], count)
    assert wilcoxon(gaps, np.zeros(count)).value == pytest.approx(stats.wilcoxon(gaps).pvalue)


def test_wilcoxon_says_why_it_has_no_number():
    assert "equal on every data set" in wilcoxon(np.ones(9), np.ones(9)).why_not
    assert wilcoxon(np.arange(6.0), np.zeros(6)) == Finding(
        None, "too few data sets: they differ on 5, and p < 0.05 takes at least 6"
    )
    assert "at least 7" in wilcoxon(np.arange(1.0, 7), np.zeros(6), tests=3).why_not


def test_a_miss_ranks_above_any_latency_and_has_no_mean():
    slow, fast = np.array([np.inf, np.inf, 2, 3, 4, 5, 6]), np.array([np.inf, 1, 1, 1, 1, 1, 1])
    [row] = across({"slow": slow, "fast": fast}, 0)
    assert row["wilcoxon_p"] == 2 / 64
    for name in ("difference", "interval", "cohens_d"):
        assert row[name] is None
        assert "infinite" in row[f"{name}_why_not"]


def test_cohens_d_uses_the_pooled_deviation():
    assert cohens_d(np.array([1.0, 2, 3]), np.array([-7.0, 0, 7])).value == pytest.approx(2 / 5)
    assert "neither varies" in cohens_d(np.full(3, 0.1), np.full(3, 0.7)).why_not
    assert "two data sets" in cohens_d(np.ones(1), np.zeros(1)).why_not


def test_the_interval_of_many_normal_differences_is_the_normal_one():
    gaps = 3 + stats.norm.ppf((np.arange(100) + 0.5) / 100)
    interval, means = bootstrap(gaps, np.zeros(100), 0)
    assert interval.value == pytest.approx(3 + np.array([-1.96, 1.96]) * gaps.std() / 10, abs=0.01)
    assert means.mean() == pytest.approx(3, abs=0.01)
    assert bootstrap(gaps, np.zeros(100), 0)[0] == interval


def test_the_interval_keeps_the_pairs_and_says_why_it_has_none():
    hardness = np.arange(6) * 100.0
    low, high = bootstrap(hardness + np.array([1, 2, 1, 2, 1, 2]), hardness, 0)[0].value
    assert 1 <= low < 1.5 < high <= 2
    assert "same on every" in bootstrap(hardness + 0.1, hardness, 0)[0].why_not
    assert "too few" in bootstrap(hardness[:4], np.zeros(4), 0)[0].why_not


def test_friedman_of_full_agreement_and_of_a_published_table():
    assert friedman(np.tile([1.0, 2, 3], (4, 1)), 0).value == pytest.approx(1 / 6**3)
    # Friedman's table for three treatments in four blocks: a statistic of 6.5 has p = 0.042.
    table = np.array([[1.0, 2, 3]] * 3 + [[1, 3, 2]])
    assert stats.friedmanchisquare(*table.T).statistic == pytest.approx(6.5)
    assert friedman(table, 0).value == pytest.approx(0.042, abs=5e-4)


def test_friedman_nears_chi_squared_with_many_data_sets():
    table = np.random.default_rng(0).normal(size=(60, 4)) + np.array([0, 0, 0.2, 0.3])
    assert friedman(table, 0).value == pytest.approx(stats.friedmanchisquare(*table.T).pvalue, abs=0.02)


def test_friedman_says_why_it_has_no_number():
    assert "too few" in friedman(np.tile([1.0, 2, 3], (2, 1)), 0).why_not
    assert "too few" in friedman(np.tile([1.0, 1, 3], (3, 1)), 0).why_not
    assert "all are equal" in friedman(np.ones((9, 3)), 0).why_not


def test_holm():
    adjusted = holm([Finding(0.04), Finding(why_not="equal"), Finding(0.01), Finding(0.011)])
    assert [found.value for found in adjusted] == pytest.approx([0.08, None, 0.04, 0.04])


def test_three_contenders_get_friedman_and_corrected_pairs_on_the_data_sets_they_share():
    base = np.arange(8.0)
    rows = across({"a": base, "b": 2 * base + 1, "c": np.r_[3 * base[:7] + 2, np.nan]}, 0)
    assert [(row["first"], row["second"], row["datasets"]) for row in rows] == [
        ("a", "b", 8),
        ("a", "c", 7),
        ("b", "c", 7),
    ]
    assert rows[0]["difference"] == -4.5
    assert rows[0]["wilcoxon_p"] == 3 * 2 / 2**8
    assert rows[0]["friedman_p"] == pytest.approx(1 / 6**6)


def test_a_change_in_the_last_digits_does_not_move_the_interval():
    gaps, rng = np.array([0.0502, 0.2199, 0.1309, 0.05, 0.0083]), np.random.default_rng(0)
    intervals = [bootstrap(gaps + rng.normal(0, 1e-10, 5), np.zeros(5), 0)[0].value for _ in range(20)]
    assert np.ptp(intervals, axis=0).max() < 1e-8
