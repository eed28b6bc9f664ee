import numpy as np
import pandas as pd
import panel as pn
import pytest
from bokeh.models import ColumnDataSource
from numpy.testing import assert_allclose

import hmwidgets as hm
from hmwidgets import experiments as x
from hmwidgets.apps.experiments import page
from hmwidgets.plots.experiment_catalogue import PLOTS

CUT = x.SpaceCutOut()


@pytest.fixture
def experiments(outputs, points):
    return hm.Experiments(outputs, 0.2, points=points, cost=[3, 3, 1, 2, 1, 1], draws=400)


def plotted(layout, name="ranking"):
    (pane,) = layout.select(pn.pane.Bokeh)
    data = pane.object.select_one({"type": ColumnDataSource, "name": name}).data
    return pd.Series(data["utility"], data["name"])


def words(layout):
    return " ".join(pane.object for pane in layout.select(pn.pane.HTML))


HALF = {"sd": 0.2 * np.sqrt(0.5), "repeat_sd": 0.2 * np.sqrt(0.5)}
MOVES = [
    ({"transform": "log", "log_alpha": -2.0}, x.Log(CUT, 0.01), {}),
    ({"transform": "shifted-power", "alpha": -0.3, "gamma": 5}, x.ShiftedPower(CUT, -0.3, 5), {}),
    ({"resolve": ("b", "t"), "mix": 0.6}, 0.4 * CUT + 0.6 * x.Resolution(["b", "t"]), {}),
    ({"cost_power": 0.5}, x.PerCost(CUT, 0.5), {}),
    ({"grading": 0.5}, x.SpaceCutOut(worth=x.Ramp(1.5, 4.5)), {}),
    ({"error": 2.0, "cutoff": 2.0, "df": 5}, CUT, {"sd": 0.4, "cutoff": 2, "df": 5}),
    ({"repeats": 4, "averaging": 1.0}, CUT, {"sd": 0.1}),
    ({"correlation": 0.5}, CUT, HALF | {"correlation": 0.5}),
    ({"candidate": "r", "its_sd": 0.05}, CUT, {"sd": [0.2, 0.2, 0.05, 0.2, 0.2, 0.2]}),
    (
        {"candidate": "q", "its_cost": 1, "cost_power": 1},
        x.PerCost(CUT),
        {"cost": [3, 1, 1, 2, 1, 1]},
    ),
]


@pytest.mark.parametrize(("moves", "criterion", "assumptions"), MOVES)
def test_controls_give_what_a_direct_call_gives(moves, criterion, assumptions, experiments):
    explorer = hm.explore_experiments(experiments)
    for name, value in moves.items():
        explorer.controls[name].value = value
    direct = experiments.changed(**assumptions).rank(criterion)["utility"]
    assert list(plotted(explorer.layout).index) == list(direct.index)
    assert_allclose(plotted(explorer.layout), direct, atol=1e-9)
    explorer.controls["reset"].click()
    assert_allclose(plotted(explorer.layout), experiments.rank()["utility"])


def test_a_favoured_range_and_a_given_experiment(experiments, points):
    explorer = hm.explore_experiments(experiments, favour="b", favour_weight=9, given=["q"])
    criterion = x.SpaceCutOut(x.Within("b", upper=points.b.median(), weight=9))
    assert_allclose(plotted(explorer.layout), experiments.rank(criterion, given="q")["utility"])


@pytest.mark.parametrize("goal", [{"n": 3}, {"budget": 4}, {"reach": 0.8}])
def test_asking_for_a_set_shows_it(goal, experiments):
    explorer = hm.explore_experiments(experiments)
    ((name, value),) = goal.items()
    explorer.controls[name].value = value
    assert list(plotted(explorer.layout, "steps").index) == experiments.choose(**goal).chosen


def test_a_bad_value_is_explained_and_can_be_taken_back(experiments):
    explorer = hm.explore_experiments(experiments)
    with pytest.raises(hm.InputError, match="cost of the candidate 'p' is -1"):
        explorer.state.cost = {"p": -1}
    assert explorer.state.cost == {}
    explorer.controls["budget"].value = 0.5
    assert "budget of 0.5 is below every cost" in words(explorer.layout)
    explorer.controls["budget"].value = 1
    assert len(plotted(explorer.layout, "steps")) == 1


def test_every_plot_draws(outputs, points):
    dosed = hm.Experiments({1: outputs, 10: 2 * outputs}, 0.2, points=points, draws=200)
    explorer = hm.explore_experiments(dosed, transform="power")
    for values in [{"plot": name} for name in PLOTS] + [{"doubt": "alpha"}, {"doubt": "own cost"}]:
        explorer.state.set(**values)
        assert len(explorer.layout.select(pn.pane.Bokeh)) == 1, words(explorer.layout)
        assert PLOTS[explorer.state.plot].caption[:20] in words(explorer.layout)


def test_the_page_of_a_table_and_of_a_study(outputs, study):
    table = outputs.rename(columns={"q": "<b>q</b>"})
    layout = page(table, 0.2)
    assert_allclose(plotted(layout), hm.rank_experiments(table, 0.2)["utility"])
    assert "&lt;b&gt;q" in words(layout)
    layout = page(study)
    assert set(plotted(layout).index) == set(outputs)
    assert "interquartile range" in words(layout)
