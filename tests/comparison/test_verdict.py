"""What a comparison advises, and what its errors count."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold, TimeSeriesSplit

import bayesnoise as bn
from bayesnoise.comparison.scores import Sample, Scores, score_table
from bayesnoise.comparison.verdict import Cost, verdict

LINE = bn.Model("y ~ x", noise="1")


def said(gaps, sample=None, doubts=None):
    """On 'cheap', which trails 'dear' by these gaps."""
    sample, best = sample or Sample(np.ones(100)), Scores(*np.zeros((len(Scores._fields), 100)))
    table = score_table(
        {"cheap": best._replace(log_density=-np.array(gaps, float)), "dear": best}, sample, "name"
    )
    found = verdict(table, sample.reach, {"cheap": Cost(1), "dear": Cost(2)}, doubts or {})
    return " ".join(each.text for each in found.findings)


@pytest.mark.parametrize(
    ("gaps", "reading", "advice"),
    [
        ([0.3, 0.2] * 50, "a clear gap", "best, with a log density of 0 a row; use 'dear'."),
        ([0.003, 0.002] * 50, "too small a gap to matter", "No difference worth having; use 'cheap'."),
        ([0.55, -0.5] * 50, "chance could explain", "No difference that these rows can show; use 'cheap'."),
        ([0.09, -0.08] * 50, "unresolved", "No difference that these rows can show; use 'cheap'."),
        ([0.028, -0.012] * 50, "a real gap", "No difference that is likely to matter; use 'cheap'."),
        ([1000] + [0] * 99, "a few rows very badly", "and is the safest; use 'dear'."),
    ],
)
def test_the_cheapest_of_those_level_with_the_best_is_advised(gaps, reading, advice):
    assert reading in said(gaps)
    assert advice in said(gaps)


def test_the_advice_claims_no_more_than_the_least_settled_gap_that_it_covers():
    def advice(**gaps):
        lines = {name: (-4 - gap, -gap, error, -9) for name, (gap, error) in gaps.items()}
        table = pd.DataFrame(lines, index=["log_density", "diff", "diff_se", "worst"]).T
        return verdict(table, 2, {"a": Cost(1)}, {}).findings[0].text

    assert advice(a=(0, 0), b=(0.086, 0.092)) == "No difference that these rows can show; use 'a'."
    assert "can show;" in advice(a=(0, 0), b=(0.001, 0.001), c=(0.086, 0.092))
    assert "can show between 'a' and 'c';" in advice(a=(0, 0), b=(0.05, 0.01), c=(0.086, 0.092))
    assert "worth having between 'a' and 'b';" in advice(a=(0, 0), b=(0.001, 0.001), c=(0.5, 0.1))


def test_a_tie_of_many_takes_one_sentence_and_only_the_others_get_their_own():
    gaps = {"a": (0, 0), "b": (0.001, 0.002), "c": (0.013, 0.015), "d": (0.5, 0.1)}
    lines = {name: (-4 - gap, -gap, error, -9) for name, (gap, error) in gaps.items()}
    table = pd.DataFrame(lines, index=["log_density", "diff", "diff_se", "worst"]).T
    assert [each.text for each in verdict(table, 2, {"c": Cost(1)}, {}).findings] == [
        "No difference that these rows can show between 'a', 'b' and 'c'; use 'c'.",
        "'d' trails by 0.5 ± 0.1, a clear gap.",
    ]


def test_a_doubted_score_is_not_advised():
    assert "use 'dear'" in said([0.001] * 100, doubts={"cheap": "it is stuck"})


@pytest.mark.parametrize("count", [4, 20])
def test_clear_is_students_t_test_on_the_groups(count):
    rng, sample = np.random.default_rng(0), Sample(np.ones(100), np.arange(100) % count)
    for _ in range(40):
        means = rng.normal(size=count)
        means += rng.uniform(1.5, 4) * stats.sem(means) - means.mean()
        assert sample.standard_error(means[sample.units]) == pytest.approx(stats.sem(means))
        is_significant = stats.ttest_1samp(means, 0).pvalue < 2 * stats.norm.sf(2)
        assert ("clear" in said(means[sample.units], sample)) == is_significant


def test_groups_never_count_for_more_than_their_rows():
    gaps = np.tile([1.0, -1.0], 50)
    assert Sample(np.ones(100), np.arange(100) // 10).standard_error(gaps) == pytest.approx(stats.sem(gaps))


def sites(seed):
    """Two features of 12 sites, which matter equally."""
    rng, site = np.random.default_rng(seed), np.arange(240) // 20
    a, b, own = rng.normal(size=(3, 12))[:, site]
    return pd.DataFrame({"site": site, "a": a, "b": b, "y": a + b + own + rng.normal(size=240)})


def test_the_errors_of_grouped_folds_count_the_groups():
    data, models = sites(0), {name: bn.Model(f"y ~ {name}", noise="1") for name in "ab"}
    result = bn.compare(models, data, methods="type2", folds=data["site"])
    gaps = result.scores["a"] - result.scores["b"]
    assert result.table["diff_se"].max() == pytest.approx(gaps.groupby(data["site"]).mean().sem())
    assert result.table["diff_se"].max() > 2 * gaps.sem()
    assert "a new group" in result.verdict


def test_the_verdict_says_whether_the_groups_are_known_or_new():
    data = sites(1)
    models = {"groups": bn.Model("y ~ a + (1 | site)", "1"), "plain": bn.Model("y ~ a", "1")}
    known = bn.compare(models, data, methods="laplace", folds=3)
    assert "for a new row of a known group of 'site'." in known.verdict
    assert "use 'groups'" in known.verdict
    new = bn.compare(models, data, methods="laplace", folds=data["site"] % 4)
    assert "for a new group of 'site'. The errors count the 4 folds" in new.verdict
    assert new.table["log_density"]["groups"] < known.table["log_density"]["groups"] - 0.1
    early, late = data[data["site"] < 7], data[data["site"] >= 7]
    fits = {name: each.fit(early, "type2") for name, each in models.items()}
    tested = bn.compare_fits(fits, test=late)
    assert "for a new group of 'site'. The errors count the 5 groups" in tested.verdict
    gaps = tested.scores["groups"] - tested.scores["plain"]
    assert tested.table["diff_se"].max() == pytest.approx(gaps.groupby(late["site"]).mean().sem())
    assert "a known group of 'site' in 58% of the rows" in bn.compare_fits(fits, test=data).verdict
    assert "for a new row of a known group of 'site'" in bn.compare_fits(fits).verdict


def test_methods_that_tie_end_in_laplace_and_the_noise_is_placed(mcycle):
    result = bn.compare(bn.Model("accel ~ s(times)"), mcycle, methods=["ml", "type2", "laplace"], folds=5)
    ratio = np.sqrt(result.noise["ml"] / result.noise["laplace"])
    row = np.abs(np.log(ratio)).idxmax()
    assert "; use laplace." in result.verdict
    assert (
        f"at times = {mcycle['times'][row]:g}, where the sd of 'ml' is {ratio[row]:.3g} times"
        in result.verdict
    )


def test_random_folds_on_a_series_get_a_warning_and_forward_ones_count_blocks(wavy):
    data = wavy[:60].assign(x=pd.date_range("2020-01-01", periods=60, freq="MS"))
    with pytest.warns(bn.FitWarning, match="a series in 'x'.*TimeSeriesSplit"):
        result = bn.compare(LINE, data, methods="type2", folds=2)
    with pytest.warns(bn.FitWarning, match="a series in 'x'.*test="):
        bn.compare_fits(result.fits)
    result = bn.compare(LINE, data, methods="type2", folds=TimeSeriesSplit(3))
    assert "for the future" in result.verdict
    assert "count the 3 blocks" in result.verdict
    assert not result.warnings


def test_a_later_test_set_is_the_future_and_shuffled_folds_are_not(wavy):
    data = wavy.assign(x=pd.date_range("2020-01-01", periods=200))
    result = bn.compare(LINE, data[:100], methods="type2", test=data[100:])
    assert "for the future. The errors count the 10 blocks of time" in result.verdict
    assert not bn.compare(LINE, data, methods="type2", folds=KFold(3)).warnings
    with pytest.warns(bn.FitWarning, match="a series in 'x'"):
        bn.compare(LINE, data, methods="type2", folds=KFold(3, shuffle=True, random_state=0))


def test_whole_series_may_be_held_out_but_not_scattered_rows():
    data = sites(2).assign(t=np.arange(240) % 20)
    models = {
        "ar1": bn.Model("y ~ a", "1", correlation=bn.AR1("t", by="site")),
        "plain": bn.Model("y ~ a", "1"),
    }
    with pytest.warns(bn.FitWarning, match="a series in 't'"):
        bn.compare(models, data, methods="type2", folds=data["t"] % 2)
    result = bn.compare(models, data, methods="type2", folds=data["site"] % 2)
    assert "a new group" in result.verdict
    assert not result.warnings
    later = bn.compare(models, data[data["t"] < 11], methods="type2", test=data[data["t"] >= 11])
    assert "for the future. The errors count the 3 blocks of time" in later.verdict
