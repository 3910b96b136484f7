"""The plots: what they draw is what the fit predicts, under the user's own names."""

import io

import numpy as np
import pandas as pd
import pytest
import reported
from matplotlib import colors, pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from reported import INPUT, LEVEL, TARGET
from scipy import stats

import bayesnoise as bn
from bayesnoise import plots

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")

OF_ANY_FIT = ["predictive", "noise", "effects", "calibration", "residuals", "prior_posterior", "diagnostics"]


def texts(figure):
    """Drawing comes first: it is what fails if a name is taken for mathematics."""
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return " | ".join(each.get_text().replace("\n", " ") for each in figure.findobj(Text))


def edges(band, x):
    points = band.get_paths()[0].vertices
    return np.array([[pick(points[points[:, 0] == each, 1]) for each in x] for pick in (np.min, np.max)])


def test_the_bands_are_the_fits_intervals_and_extrapolation_is_shaded():
    fit = reported.one_input()
    (ax,) = plots.predictive(fit, level=0.8, span=(0, 80)).axes
    x, mean = ax.lines[0].get_data()
    outer, inner, shade = ax.collections
    expected = fit.predict({"times": x})
    assert_allclose(mean, expected.mean)
    assert_allclose(edges(outer, x), expected.interval(0.8))
    assert_allclose(edges(inner, x), expected.mean_interval(0.8))
    ends = [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in shade.get_paths()]
    assert_allclose(ends, [(0, 2.4), (57.6, 80)], atol=0.7)
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.lines[1].get_xdata())) == ("times", "accel", 133)


def test_noise_curves_are_medians_in_each_methods_colour_beside_the_truth():
    result = reported.methods()
    *curves, truth = plots.noise(result).axes[0].lines
    for curve, (method, fit) in zip(curves, result.fits.items(), strict=True):
        x, sd = curve.get_data()
        assert_allclose(sd**2, fit.predict({"x": x}).noise_quantile(0.5))
        assert colors.same_color(curve.get_color(), plots.METHOD_COLOURS[method])
    assert_allclose(truth.get_ydata(), 0.5 + truth.get_xdata())


def test_other_inputs_are_held_where_asked():
    fit, at = reported.several_inputs("laplace"), {"site": "south", INPUT: 30}
    figure = plots.predictive(fit, x="dose", at=at)
    x, mean = figure.axes[0].lines[0].get_data()
    assert_allclose(mean, fit.predict(pd.DataFrame({"dose": x, **at})).mean)
    assert "site = south" in texts(figure)


def test_effects_recover_the_truth():
    """With 100 rows a level, the gap has an error of 0.22 and the log of the ratio one of 0.1."""
    fit = reported.several_inputs("laplace")
    mean, noise = (
        [
            each[0, 1]
            for each in plots.effects(fit, term="site", side=side).axes[0].collections[1].get_segments()
        ]
        for side in ("mean", "noise")
    )
    assert abs(mean[2] - mean[0] - 6) < 0.7
    assert abs(np.log(noise[2] / noise[0] / 2)) < 0.3
    assert len(plots.effects(fit).axes) == 6


def test_calibration_and_residuals_show_what_diagnose_found():
    fit = reported.one_input()
    checks, (pit, coverage) = bn.diagnose(fit), plots.calibration(fit).axes
    assert_allclose(sum(bar.get_height() for bar in pit.containers[0]), 1)
    assert_allclose(coverage.lines[1].get_ydata(), checks.regions["coverage"])
    for kind in ("scatter", "qq"):
        drawn = plots.residuals(fit, kind=kind).axes[0].lines[1].get_ydata()
        assert_allclose(np.abs(drawn).max(), checks.worst_rows["residual"].abs().max())


def test_the_quantile_plot_counts_each_row_by_its_weight():
    y = np.linspace(-4, 4, 201)
    fit = bn.Model("y ~ 1").fit({"y": y}, weights=np.round(400 * stats.norm.pdf(y)))
    expected, drawn = plots.residuals(fit, kind="qq").axes[0].lines[1].get_data()
    assert_allclose(drawn, expected, atol=0.1)


def test_the_laplace_ellipses_hold_their_share_of_draws_where_the_posterior_is_gaussian():
    fit = bn.Model("y ~ x").fit(bn.generators.goldberg.sample(500), "gibbs")
    draws, _, *ellipses = plots.approximation(fit).axes[0].lines
    shares = [each.get_path().contains_points(draws.get_xydata()).mean() for each in ellipses]
    assert_allclose(shares, [0.5, 0.9], atol=0.05)


def test_score_bars_are_two_paired_errors_widened_by_students_t():
    result = reported.fits()
    figure, worse = plots.scores(result), result.table.loc["_constant"]
    bar = figure.axes[0].containers[1].lines[2][0].get_segments()[0]
    reach = stats.t(len(result.fits["_constant"].design.t) - 1).isf(stats.norm.sf(2))
    assert_allclose(bar[:, 0], worse["diff"] + reach * worse["diff_se"] * np.array([-1, 1]))
    assert "_constant" in texts(figure)
    assert all(name in texts(plots.noise(result)) for name in result.fits)


@pytest.mark.parametrize("name", OF_ANY_FIT)
def test_names_stay_text_and_pyplot_holds_nothing(name):
    before = pyplot.get_fignums()
    figure = getattr(plots, name)(reported.several_inputs())
    assert isinstance(figure, Figure)
    assert TARGET in texts(figure)
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize("kind", ["trace", "rank", "pair"])
def test_arviz_draws_the_chains(kind):
    before, names = pyplot.get_fignums(), ["mean.dose", f"noise.s(`{INPUT}`).sd"]
    figure = plots.diagnostics(reported.several_inputs(), kind=kind, parameters=names)
    assert names[1].replace("/", "∕") in texts(figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert pyplot.get_fignums() == before


@pytest.mark.release
def test_the_energy_of_nuts(wavy):
    fit = bn.Model("y ~ x").fit(wavy, "nuts", draws=100, tune=100, chains=2)
    assert "energy" in texts(plots.diagnostics(fit, kind="energy")).lower()


@pytest.mark.parametrize(
    ("formula", "label"),
    [
        ("y ~ s(day)", "day"),
        ("y ~ log(a) + poly(b, 2)", "log(a)"),
        ("y ~ s(a, b)", "s(a, b)"),
        ("y ~ s(a, by=g) + g", "one"),
        ("y ~ many", "40 levels"),
        ("y ~ basis(phi)", "column of phi"),
    ],
)
def test_every_kind_of_term_is_drawn(formula, label):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 9, (2, 200))
    data = {"a": a, "b": b, "y": np.sin(a) + b + rng.normal(size=200), "phi": np.column_stack([a, b])}
    data |= {"g": ["one", "two"] * 100, "many": [f"n{i % 40}" for i in range(200)]}
    fit = bn.Model(formula).fit(data | {"day": pd.date_range("2020-01-01", periods=200)})
    assert label in texts(plots.effects(fit))
    assert "noise sd of y" in texts(plots.diagnostics(fit))


def test_many_rows_are_thinned_and_the_plot_says_so():
    fit = bn.Model("y ~ x").fit(bn.generators.goldberg.sample(30_000))
    for figure in (plots.predictive(fit), plots.residuals(fit)):
        assert max(len(line.get_xdata()) for line in figure.axes[0].lines) < 2_100
        assert "of 30,000 rows are shown" in texts(figure)


def test_one_panel_goes_on_the_users_axes():
    fit, figure = reported.several_inputs(), Figure()
    calls = [
        (plots.predictive, {}),
        (plots.noise, {"x": "site"}),
        (plots.effects, {"term": "dose", "side": "noise"}),
        (plots.calibration, {"kind": "pit"}),
        (plots.residuals, {"x": "site"}),
        (plots.prior_posterior, {"parameters": "mean.dose"}),
        (plots.approximation, {}),
    ]
    for (plot, options), ax in zip(calls, figure.subplots(len(calls)), strict=True):
        assert plot(fit, ax=ax, **options) is figure
        assert ax.has_data()
    assert LEVEL[:8] in texts(figure)


def test_bad_arguments():
    fit = reported.several_inputs("laplace")
    for plot, given, options, error, message in [
        (plots.predictive, fit, {"x": "does"}, ValueError, "not an input"),
        (plots.predictive, fit, {"at": {"site": "west"}}, ValueError, "west"),
        (plots.predictive, fit, {"span": (3, 1)}, ValueError, "lower one first"),
        (plots.predictive, fit, {"level": 90}, ValueError, "level"),
        (plots.predictive, fit, {"truth": bn.generators.goldberg}, ValueError, "function of one number"),
        (plots.noise, "fit", {}, TypeError, "pass a Fit"),
        (plots.effects, fit, {"ax": Figure().add_subplot()}, ValueError, "term= and side="),
        (plots.effects, fit, {"term": "age"}, ValueError, "use one of"),
        (plots.calibration, reported.methods(), {}, TypeError, r"\.fits"),
        (plots.approximation, fit, {}, ValueError, "method='gibbs'"),
        (plots.diagnostics, fit, {"kind": "trace"}, ValueError, "no chains"),
        (plots.diagnostics, reported.several_inputs(), {"kind": "energy"}, ValueError, "method='nuts'"),
        (plots.scores, fit, {}, TypeError, "has no scores"),
    ]:
        with pytest.raises(error, match=message):
            plot(given, **options)
