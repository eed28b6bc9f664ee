from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import hmwidgets as hm
from hmwidgets import experiments as x
from hmwidgets.study.experiments import Experiments

CUT = x.SpaceCutOut()


def random_case(seed, count=7, points=120, **options):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((points, 4)) @ rng.standard_normal((4, count)))
    return Experiments(table, 0.6, cost=rng.integers(1, 6, count), draws=500, **options)


def every_set(experiments, criterion=CUT):
    names = experiments.names
    sets = [s for k in range(1, len(names) + 1) for s in combinations(names, k)]
    worth = [(experiments.utility(s, criterion), experiments.utility(s, x.Cost())) for s in sets]
    return pd.DataFrame(worth, columns=["utility", "cost"]).assign(size=list(map(len, sets)))


@pytest.mark.parametrize("seed", range(5))
def test_searches_against_every_set(seed):
    experiments = random_case(seed, setups={"lab": {0: 4, 1: 4, 2: 4}})
    table = every_set(experiments)
    best = table.query("size == 3")["utility"].max()
    searches = ("forward", "stepwise", "swaps", "exhaustive")
    found = [experiments.choose(3, search=search).utility for search in searches]
    assert np.all(np.diff(found) > -1e-6)
    assert found[-1] == pytest.approx(best, abs=1e-5)
    assert found[1] > 0.98 * best
    assert found[2] > 0.995 * best

    affordable = table.query("cost <= 9")["utility"].max()
    assert experiments.choose(budget=9).utility == pytest.approx(affordable, abs=1e-5)
    by_swaps = experiments.choose(budget=9, search="swaps")
    assert by_swaps.cost <= 9
    assert by_swaps.utility > 0.99 * affordable

    cheapest = table.query("utility >= @best - 0.02")["cost"].min()
    assert experiments.choose(reach=best - 0.02).cost == cheapest
    by_swaps = experiments.choose(reach=best - 0.02, search="swaps")
    assert by_swaps.utility >= best - 0.02
    assert by_swaps.cost <= cheapest + 1


@pytest.mark.parametrize("search", ["stepwise", "swaps", "exhaustive"])
def test_utility_per_cost_stops_by_itself(search):
    experiments, criterion = random_case(1), x.PerCost(x.LogRemaining(CUT, 0.01), 0.5)
    choice = experiments.choose(criterion=criterion, search=search)
    assert choice.utility == pytest.approx(every_set(experiments, criterion)["utility"].max())
    assert 1 < len(choice.chosen) < 7


def test_the_unit_of_cost_does_not_change_the_choice():
    experiments, criterion = random_case(1), x.PerCost(x.LogRemaining(CUT, 0.01), 0.6)
    dear = experiments.scaled(cost=1e12)
    assert dear.choose(None, criterion).chosen == experiments.choose(None, criterion).chosen
    assert dear.rank(criterion)["rank"].equals(experiments.rank(criterion)["rank"])


def test_stepping_down_drops_the_best_single_experiment():
    a, b = np.random.default_rng(0).standard_normal((2, 400))
    table = pd.DataFrame({"both": 0.8 * (a + b), "a": a, "b": b})
    assert hm.choose_experiments(table, 0.1, 2, search="forward").chosen[0] == "both"
    assert sorted(hm.choose_experiments(table, 0.1, 2, search="stepwise").chosen) == ["a", "b"]


@pytest.mark.parametrize("criterion", [CUT, x.LogRemaining(CUT)])
def test_the_shortlist_keeps_the_best_of_many_candidates(criterion):
    experiments, chosen = random_case(2, count=60, points=300).changed(draws=2000), []
    for _ in range(3):
        chosen.append(experiments.rank(criterion, given=chosen).index[0])
    assert experiments.choose(3, criterion, search="forward").chosen == chosen


def test_repeats_are_shared_out(outputs):
    experiments = Experiments(outputs[["p", "s", "flat"]], repeat_sd=0.9, repeats=5)
    best = max(combinations_with_replacement(experiments.names, 5), key=experiments.utility)
    for search in ("swaps", "exhaustive"):
        choice = experiments.choose(5, repeat=True, search=search)
        assert choice.repeats == {name: 5 * best.count(name) for name in best}
        assert choice.cost == 25
    curves = experiments.by_repeats([1, 5, 25])
    assert curves.at["p", 25] == pytest.approx(experiments.utility({"p": 5}))


def test_budgets_in_other_costs_and_for_uncertain_costs(outputs):
    experiments = Experiments(
        outputs, 0.2, cost=4, cost_sd={"p": 3, "q": 3}, other_costs={"dose": {"s": 2, "t": 2}}
    )
    assert not {"s", "t"} & set(experiments.choose(budget={"cost": 12, "dose": 1}).chosen)
    careless = experiments.choose(budget=4.5)
    assert careless.chosen[0] in "pq"
    assert "chance of going over the budget" in repr(careless)
    assert experiments.choose(budget=4.5, certainty=0.9).chosen[0] not in "pq"


def test_given_experiments_count_and_are_not_chosen_again(outputs):
    experiments = Experiments(outputs, 0.2)
    choice = experiments.choose(2, given="q")
    assert not {"p", "q"} & set(choice.chosen)
    assert choice.utility == pytest.approx(experiments.utility(["q", *choice.chosen]))
    assert choice.cost == 3
    assert list(choice.steps.index) == choice.chosen


def test_a_twin_is_named_as_a_tie(outputs):
    table = outputs[["p", "t", "flat"]].assign(twin=outputs["p"] + 5)
    choice = hm.choose_experiments(table, 0.2, 2)
    row = choice.alternatives().drop("t").iloc[0]
    assert {row.name, row["replacement"]} == {"p", "twin"}
    assert row["tied"] == [row["replacement"]]


def test_pair_matrix(outputs):
    experiments = Experiments(outputs, 0.2)
    matrix = experiments.pairs(among=["t", "p", "r"])
    assert (
        matrix.at["r", "t"] == matrix.at["t", "r"] == pytest.approx(experiments.utility(["r", "t"]))
    )
    assert matrix.at["p", "p"] == pytest.approx(experiments.utility("p"))


@pytest.fixture
def dosed(points):
    def at(dose):
        early, late = (np.exp(-(np.log(dose / peak) ** 2) / 4) for peak in (1, 30))
        return pd.DataFrame({"early": early * points.a, "late": late * points.b})

    return Experiments({dose: at(dose) for dose in (0.1, 0.4, 1.6, 6, 20, 80, 300)}, 0.04)


def test_control_variable_for_each_experiment_or_for_all(dosed):
    assert sorted(dosed.choose(2).chosen) == ["early @ 1.6", "late @ 20"]
    assert sorted(dosed.choose(2, shared_control=True).chosen) == ["early @ 6", "late @ 6"]
    assert dosed.by_control().at["late", 80] == pytest.approx(dosed.utility("late @ 80"))


def test_the_emulator_of_utility_finds_a_dose_between_those_tried(dosed):
    best = dosed.best_control()["control"]
    assert best["early"] == pytest.approx(1, rel=0.3)
    assert best["late"] == pytest.approx(30, rel=0.3)


def test_robustness_finds_where_the_choice_changes(points):
    table = pd.DataFrame({"fine": 2 * points.a, "crude": 1.5 * points.a, "flat": points.b / 9})
    experiments = Experiments(table, 0.1, groups={"fine": "new"})
    robust = experiments.robustness({"sd_factor:new": (0.25, 4), "cutoff": (2, 4)})
    # The two measure the same thing, so they are equal when the factor is 2 / 1.5.
    line = robust.best_over("sd_factor:new", steps=200)
    assert line.query("best == 'fine'")["sd_factor:new"].max() == pytest.approx(4 / 3, rel=0.05)
    assert robust.central == "fine"
    assert robust.table.at["fine", "share_best"] == pytest.approx(0.6, abs=0.08)
    direct = experiments.changed(sd=[0.3, 0.1, 0.1], cutoff=2.5).rank()["utility"]
    mean, _ = robust.predict({"sd_factor:new": 3, "cutoff": 2.5})
    assert mean.at[0, "fine"] == pytest.approx(direct["fine"], abs=0.01)
    lost = robust.utilities["crude"] - robust.utilities["fine"]
    assert robust.table.at["fine", "worst_loss"] == lost.max() > 0.2


def test_robustness_of_sets_to_costs_and_utility_parameters(outputs):
    experiments = Experiments(outputs, 0.2, draws=400)

    def criterion(alpha):
        return x.Power(CUT, alpha)

    ranges = {"cost_factor:t": (0.5, 3), "alpha": (0.3, 3)}
    robust = experiments.robustness(ranges, criterion, budget=2.5, runs=8)
    assert len(robust.utilities.columns) > 1
    for (_, setting), (_, row) in zip(
        robust.settings.iterrows(), robust.utilities.iterrows(), strict=True
    ):
        cost = dict.fromkeys(outputs, 1.0) | {"t": setting["cost_factor:t"]}
        direct = experiments.changed(cost=cost).choose(None, criterion(setting.alpha), budget=2.5)
        assert row.max() == pytest.approx(direct.utility, rel=0.03)
