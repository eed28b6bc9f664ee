"""The design criterion's speed, and whether it ranks designs as the joint rule would.

python benchmarks/designs.py speed | ranking | study FOLDER

The last times 500 runs of each method in a study, such as `benchmarks/arabidopsis.py --keep` makes.
Times are processor seconds on one core.
"""

import argparse
import os
import tempfile
import time

import numpy as np
from design_savings import sir_problem, study_of
from problems import PROBLEMS
from scipy.stats import spearmanr

import hmwidgets as hm
from hmwidgets.design.correlations import cholesky
from hmwidgets.design.outlook import Outlook, candidates_for
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.match.budget import affordable
from hmwidgets.match.rules import Textbook, cut_by
from hmwidgets.problem.goals import Goals
from hmwidgets.study.proposing import METHODS, fresh_points
from hmwidgets.threads import single_threaded_blas


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def nested_monte_carlo(emulators, points, design, keeps, bounds, inner, rng):
    """Yield losses, each for a draw of the runs and ``inner`` draws of the simulator given them."""
    (mean, variance), roots = emulators.latent(points), []
    for j in range(mean.shape[1]):
        sd = np.sqrt(emulators.latent(design).variance[:, [j]])
        lower = cholesky(emulators.covariance(design, design, j) / (sd * sd.T))
        roots.append(np.linalg.solve(lower, emulators.covariance(design, points, j) / sd))
    roots = np.array(roots)
    left = np.maximum(variance - (roots**2).sum(axis=1).T, 1e-12 * variance)
    while True:
        updated = mean + (rng.standard_normal((len(roots), 1, len(design))) @ roots)[:, 0].T
        f = updated + np.sqrt(left) * rng.standard_normal((inner, *mean.shape))
        match = ((f >= bounds[0]) & (f <= bounds[1])).all(axis=2)
        yield (match != keeps(Prediction(updated, left))).mean()


def speed(_):
    """Ten outputs of six inputs, 80 runs so far, and 2,000 points of the region."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(0, 1.2, (2, 6, 10))

    def simulator(x):
        return np.sin(x @ mixing[0]) + 0.5 * np.cos(x @ mixing[1])

    x = rng.random((80, 6))
    emulators = fit(Training.of(x, simulator(x)), EmulatorSettings(warp=False), rng).emulators
    goals = Goals(simulator(np.full(6, 0.4)), np.full(10, 0.1), np.full(10, 3.0), np.zeros(10))
    rule = Textbook(emulators, goals, (3.0,))
    count, score = 2000 + candidates_for(100), cut_by(rule, 1.0).score
    region = hm.sample_region(score, [0] * 6, [1] * 6, count, cutoff=1.0, seed=0)
    points, candidates = np.split(region.points, [2000])
    outlook = Outlook.of(rule, points)
    _, seconds = timed(lambda: outlook.choose("optimal", candidates, 100, 0, rng), 2)
    print(f"100 optimal runs, 10 outputs, 2,000 points: {seconds:.2f} s")

    for count, n in ((1, 10), (1, 100), (10, 10), (10, 100)):
        columns, design = np.arange(count), candidates[:n]
        rule = Textbook(emulators.select(columns), goals.select(columns), (3.0,))
        outlook = Outlook.of(rule, points)
        (terms,), exact = timed(lambda: outlook.terms(points, design, [n]), 5)  # noqa: B023
        print(f"{count} outputs, {n} runs: Psi {terms.loss.mean():.5f} in {1e3 * exact:.1f} ms")
        for inner in (1, 100):
            keeps = lambda latent: rule.scores(latent) <= 1  # noqa: B023, E731
            draws = nested_monte_carlo(
                rule.emulators, points, design, keeps, outlook.windows.bounds, inner, rng
            )
            start, losses = time.process_time(), []
            while len(losses) < 30 or np.std(losses) > 0.01 * np.mean(losses) * len(losses) ** 0.5:
                losses += [next(draws) for _ in range(10)]
            seconds = time.process_time() - start
            print(
                f"  to a 1% standard error, {len(losses)} x {inner} draws: {np.mean(losses):.5f} "
                f"in {seconds:.2f} s, {seconds / exact:.0f} times as long",
                flush=True,
            )


def ranking(_):
    """Psi against the loss of the joint rule itself, simulated, for designs good and bad."""
    problems = {"SIR": sir_problem()} | PROBLEMS
    for name in ("SIR", "corner", "heavy tails", "plateau", "50 correlated outputs"):
        with tempfile.TemporaryDirectory() as folder:
            study, rng = study_of(problems[name], folder, 1)[0], np.random.default_rng(0)
            rule, n = study.run(1, problems[name].runs).rule, problems[name].runs // 2
            points, pool = np.split(fresh_points(study.waves, 1500, rng), [1000])
            designs = [study.propose(n, method=method).to_numpy() for method in METHODS]
        for near in (1.5, 2, 3, 5, 8, 20):
            cluster = np.argsort(((pool - rng.choice(pool)) ** 2).sum(axis=1))[: int(near * n)]
            designs.append(pool[rng.choice(cluster, n, replace=False)])

        def keeps(latent, rule=rule):
            scores = rule.scores(latent)
            return scores <= affordable(scores, np.ones(len(scores)), 0.05, 0.0)[0]

        # With few outputs the loss varies more from draw to draw, and draws are cheap.
        count = max(200, 3000 // len(rule.emulators.outputs))
        outlook, psi, simulated = Outlook.of(rule, points), [], []
        for x in designs:
            psi.append(outlook.terms(points, x, [n])[0].loss.mean())
            draws = nested_monte_carlo(rule.emulators, points, x, keeps, rule.bounds, 1, rng)
            simulated.append(np.mean([next(draws) for _ in range(count)]))
        print(f"{name:22} rank correlation {spearmanr(psi, simulated).statistic:.2f}", flush=True)


def in_study(folder):
    study = hm.Study.open(folder)
    for method in METHODS:
        design, seconds = timed(lambda: study.propose(500, method=method))  # noqa: B023
        print(f"{len(design)} {method} runs: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    parts = {"speed": speed, "ranking": ranking, "study": in_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?")
    args = parser.parse_args()
    os.environ["HMW_THREADS"] = "1"
    with single_threaded_blas():
        parts[args.part](args.folder)
