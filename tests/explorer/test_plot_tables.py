import explorer_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from bokeh.embed import json_item
from explorer_oracle import CO2, IMAGE, LAMBDA, TEX, A, X
from numpy.testing import assert_allclose
from scipy.stats import binned_statistic_2d

import hmwidgets as hm
from hmwidgets.plots.catalogue import PLOTS, plot
from hmwidgets.plots.mosaic import FILL, box_condition
from hmwidgets.study.tables import learning, outputs, split
from hmwidgets.study.tables.pairs import LAYERS, input_pairs
from hmwidgets.study.view import View, adjusted

WHOLE = np.array([[0.0, 1.0]] * 2)


def pair(view, layer, **options):
    """Return the panel of the first two inputs, on their whole ranges."""
    pairs = input_pairs(view, [X, A], below=layer, zoom=False, bins=12, **options)
    return pairs.below.values[0, 1]


def least(x, values):
    return binned_statistic_2d(*x[:, :2].T, values, "min", 12, WHOLE).statistic


def test_optical_depth_is_the_share_of_the_box_behind_a_cell(awkward):
    view = awkward.under(adjusted(awkward.targets, error=2))
    x = np.random.default_rng(0).random((500_000, 3))
    matches = view.targets.goals.met(oracle.simulate(view.survey.inputs.from_unit(x)).to_numpy())
    truth = binned_statistic_2d(*x[:, :2].T, matches.all(axis=1), "mean", 12, WHOLE).statistic
    assert truth.max() > 0.5
    # Four standard errors, of a count of points that are at most this heavy.
    allowed = 4 * np.sqrt((truth + 0.01) * 144 * (view.weights.max() + 1 / len(x)))
    assert (np.abs(np.nan_to_num(pair(view, "optical depth")) - truth) < allowed).all()


def test_minimum_implausibility_is_that_of_screen(awkward):
    x = awkward.cloud.points
    screened = awkward.survey.study.screen(awkward.survey.inputs.from_unit(x))
    expected = least(x, screened.implausibility.clip(upper=99))
    assert_allclose(pair(awkward, "minimum implausibility"), expected, rtol=1e-5)


def test_credible_implausibilities_bound_the_simulators(awkward):
    view = View.of(awkward.survey, 1)
    mean, sd = (part.to_numpy() for part in view.survey.study.predict(view.plausible(), wave=1))
    goals = view.targets.goals
    tried = np.abs(mean + np.linspace(-3, 3, 61)[:, None, None] * sd - goals.value) / goals.sd
    for layer, each in {
        "lowest credible": tried.min(axis=0),
        "no emulator error": tried[30],
        "highest credible": tried.max(axis=0),
    }.items():
        assert_allclose(pair(view, layer), least(view.x, each.max(axis=1)), atol=0.02)


def test_a_split_follows_its_condition(awkward):
    shares = pair(awkward, "split", condition=f"{X} > 1")
    assert np.nanmax(shares[:6]) == 0 and np.nanmin(shares[6:]) == 1
    table = split.split_outputs(awkward, condition=f"{CO2} > 400").set_index(["output", "group"])
    meets, rest = (table.loc[CO2, group] for group in split.GROUPS)
    assert rest["highest"] < 400 < meets["lowest"]


def test_runs_are_layered_by_what_they_match(awkward):
    pairs = input_pairs(awkward, [X, A], below="runs by dataset", above="runs by wave", zoom=False)
    assert pairs.below.classes == ["Others", "<i>A</i>", "Match"]
    assert pairs.above.classes == ["Wave 1", "Wave 2", "Match"]
    x = awkward.survey.inputs.points(awkward.survey.study.matches()[[X, A, LAMBDA]])[0]
    for layer in (pairs.below, pairs.above):
        counts = np.histogram2d(*x[:, :2].T, layer.values.shape[2], WHOLE)[0]
        assert ((layer.values[0, 1] == 2) == (counts > 0)).all()


def test_a_log_input_has_a_log_axis_and_a_box_becomes_a_condition(awkward):
    axes = input_pairs(awkward, [X, A], zoom=False).axes
    ticks = axes[1].ticks(5)
    assert list(ticks.values()) == ["1", "10", "100"]
    assert_allclose(list(ticks), [0.25, 0.5, 0.75], atol=1e-4)
    box = np.array([0.25, 0.5, 0.5, 0.75]) * FILL
    assert box_condition(axes, *box) == f"0.5 <= {X} <= 1 and 10 <= {A} <= 100"


def test_learning_tables_match_a_fresh_sample(awkward):
    study, names = awkward.survey.study, [X, A, LAMBDA]
    x = awkward.survey.inputs.points(study.sample(8000))[0]
    left = 12 * np.cov(x.T)
    assert_allclose(learning.input_resolution(awkward, names).resolution, 1 - np.diag(left), 0.01)
    squares = np.corrcoef(x.T) ** 2 - np.eye(3)
    assert_allclose(learning.pair_correlation(awkward, names), squares, atol=0.02)
    joint = 1 - np.linalg.det(left[1:, 1:])
    assert_allclose(learning.pair_resolution(awkward, names).loc[A, LAMBDA], joint, 0.01)
    measures = learning.resolution_measures(awkward, names[1:]).loc["Wave 2"]
    assert_allclose(measures, [joint, *[1 - np.diag(left)[1:].mean()] * 2], 0.01)
    assert list(learning.resolution_measures(awkward, since=1).index) == ["Wave 2"]
    spread = learning.input_spread(awkward, names, by="dataset").set_index(["input", "stage"])
    assert spread.variance[LAMBDA, "<i>A</i>"] > 0.9 > spread.variance[LAMBDA, "<i>A</i> + B"]
    assert_allclose(spread.lower[A], 0.1 * 1e4 ** spread.start[A])


def test_each_output_informs_the_inputs_that_it_depends_on(awkward):
    x = np.random.default_rng(1).random((100_000, 3))
    met = awkward.targets.goals.met(oracle.simulate(awkward.survey.inputs.from_unit(x)).to_numpy())
    truth = np.array([1 - 12 * x[passes].var(axis=0) for passes in met.T]).T
    assert_allclose(learning.informs(awkward, [X, A, LAMBDA]), truth, atol=0.13)


def test_progress_and_pass_rates_count_the_runs(awkward):
    study = awkward.survey.study
    progress, runs = learning.wave_progress(awkward), study.runs()
    assert list(progress.matches) == [wave.record.matches for wave in study.waves]
    assert list(progress.volume) == [wave.volume.value for wave in study.waves]
    passes = (runs[IMAGE] - 0.1).abs() <= 0.24
    assert_allclose(outputs.pass_rates(awkward).loc[IMAGE], passes.groupby(level=0).mean())


def test_volume_grows_with_the_cube_of_the_cutoff(awkward):
    volumes = learning.volume_sweep(awkward).volume
    assert volumes.is_monotonic_increasing and volumes[3.0] == awkward.volume.value
    assert_allclose(volumes[2.0] / volumes[1.0], 8, rtol=0.15)


def test_diagnostics_hold_the_simulators_values(awkward):
    checked = outputs.held_out(awkward, CO2)
    assert checked.run.isin(awkward.runs[CO2]).all()
    assert checked.run.between(checked.lower, checked.upper).mean() > 0.9
    sliced = outputs.emulator_slice(awkward, TEX, LAMBDA)
    sliced = sliced[sliced["trained here"]]
    centre = awkward.survey.inputs.from_unit(outputs.central_point(awkward)[None]).iloc[0]
    truth = oracle.simulate(pd.DataFrame({**centre, LAMBDA: sliced.index}))[TEX]
    assert_allclose(sliced["median"], truth, atol=0.01)
    tighter = awkward.under(adjusted(awkward.targets, error=0.5))
    ratios = [outputs.variance_ratios(view).loc[IMAGE] for view in (tighter, awkward)]
    assert_allclose(ratios[0], 4 * ratios[1])


def draw_everything(view, condition):
    for name, entry in PLOTS.items():
        options = {"condition": condition} if "condition" in entry.options else {}
        assert json_item(plot(view, name, **options))["doc"]["roots"], name
    for layer in LAYERS:
        assert plot(view, "pairs", below=layer, condition=condition).renderers


def test_every_plot_draws_when_nothing_is_left(awkward):
    view = awkward.under(adjusted(awkward.targets, cutoff=1e-4))
    assert len(view.rows) == 0
    draw_everything(view, f"{X} > 1")


def test_every_plot_draws_one_input_and_an_exact_bound(tmp_path):
    study = hm.Study.create(tmp_path, {"x": (0, 1)}, {"y": {"lower": 0.5}}, seed=1)
    x = np.linspace(0, 1, 12)
    study.add_wave(pd.DataFrame({"x": x, "y": x**2}))
    draw_everything(View.of(study), "y > 0.7")


def test_every_plot_draws_whole_numbers_and_categories(tmp_path):
    inputs = pd.DataFrame(
        [
            {"name": "x", "lower": 0, "upper": 1},
            {"name": "n", "lower": 1, "upper": 4, "type": "integer"},
            {"name": "kind", "levels": "red|green|blue"},
        ]
    )
    study = hm.Study.create(tmp_path, inputs, {"y": {"value": 2.5, "sd": 0.1}}, seed=1)
    runs = study.propose(40)
    study.add_wave(runs.assign(y=runs.x + runs.n / 2 + (runs.kind == "red")))
    view = View.of(study)
    draw_everything(view, "kind == 'red'")
    assert plot(view, "slice", along="kind").renderers
    n, kind = input_pairs(view, ["n", "kind"]).axes
    assert list(n.ticks(5).values()) == ["1", "2", "3", "4"]
    assert [label for _, label in sorted(kind.ticks(3).items())] == ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("pears", {}, "must be one of"),
        ("pairs", {"colour": "red"}, "has no option 'colour'"),
        ("pairs", {"inputs": ["lamda"]}, "Did you mean 'lambda'"),
        ("pairs", {"below": "split"}, "give a condition"),
        ("split", {"condition": "__import__('os').getcwd() > 1"}, "unknown name"),
    ],
)
def test_bad_options_are_refused(awkward, name, options, cause):
    with pytest.raises(hm.InputError, match=cause):
        plot(awkward, name, **options)
