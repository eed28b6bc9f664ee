"""Fit and time one package's emulators, on one thread. emulators.py runs this for each package.

python benchmarks/peers.py PACKAGE RESULT.jsonl DATA.npz ...

Inputs are on the unit cube. The peers get the settings under which they did best
in our trials, since mogp-emulator's and scikit-learn's own defaults often collapse to a constant.
"""

import json
import sys
import time
import warnings

import numpy as np

POINTS, BLOCK = 100_000, 1000


def scikit_learn(x, y, noisy):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    n, d = x.shape
    kernel = ConstantKernel() * RBF(np.full(d, d**0.5), (0.3 if noisy else 0.01, 1000))
    kernel += WhiteKernel(0.3 if noisy else 1e-3, (1e-10, 1))
    options = {"normalize_y": True, "n_restarts_optimizer": 4 * (n < 100), "random_state": 0}
    models = [GaussianProcessRegressor(kernel, **options).fit(2 * x - 1, column) for column in y.T]
    return lambda new: np.stack([m.predict(2 * new - 1, return_std=True) for m in models], axis=2)


def mogp(x, y, noisy):
    from mogp_emulator import GaussianProcess, fit_GP_MAP
    from mogp_emulator.Priors import GPPriors

    (n, d), centre, sd = x.shape, y.mean(axis=0), y.std(axis=0)

    def one(column):
        z = (x - 0.5) * 12**0.5
        if n < 100:
            weak = GPPriors(n_corr=d, nugget_type="fit")
            return fit_GP_MAP(GaussianProcess(z, column, nugget="fit", priors=weak))
        start = np.append(np.full(d, -np.log(3 * d)), 0.0)
        return fit_GP_MAP(GaussianProcess(z, column, nugget=1e-6), n_tries=1, theta0=start)

    np.random.seed(0)  # noqa: NPY002
    models = [one(column) for column in ((y - centre) / sd).T]

    def predict(new):
        results = [model.predict((new - 0.5) * 12**0.5, deriv=False) for model in models]
        mean, variance = np.stack([[result.mean, result.unc] for result in results], axis=2)
        return centre + sd * mean, sd * np.sqrt(variance)

    return predict


def autoemulate(x, y, noisy):
    import torch
    from autoemulate.emulators import GaussianProcessRBF

    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs, outputs = (torch.tensor(a, dtype=torch.float32) for a in (2 * x - 1, y))
    model = GaussianProcessRBF(inputs, outputs, standardize_x=True, standardize_y=True)
    model.fit(inputs, outputs)

    def predict(new):
        # predict_mean_and_variance would skip the standardising.
        law = model.predict(torch.tensor(2 * new - 1).float())
        return law.mean.numpy(), law.variance.sqrt().numpy()

    predict.block = 200  # it forms the covariance of a whole block
    return predict


def hmwidgets(x, y, noisy):
    import pandas as pd

    import hmwidgets as hm

    inputs = {str(j): (0, 1) for j in range(x.shape[1])}
    emulators = hm.fit_emulators(pd.DataFrame(x), pd.DataFrame(y), inputs=inputs)

    def predict(new):
        return [part.to_numpy() for part in emulators.predict(pd.DataFrame(new))]

    def judge(new, truth):
        new = pd.DataFrame(new)
        lower, upper = (end.to_numpy() for end in emulators.interval(new, 0.99))
        return (truth < lower) | (truth > upper), emulators.log_density(new, pd.DataFrame(truth))

    predict.judge, predict.block = judge, POINTS
    return predict


def timed(job):
    """Return a job's result and its least CPU time, over up to five tries in about two seconds."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return result, min(times)


def measure(fit, x, y, new, truth, noisy):
    predict, fitting = timed(lambda: fit(x, y, noisy))
    mean, sd = predict(new)
    if hasattr(predict, "judge"):
        missed, log_density = predict.judge(new, truth)
    else:
        sd = np.maximum(sd, 1e-12 * truth.std(axis=0))
        z = (truth - mean) / sd
        missed, log_density = np.abs(z) > 2.576, -(z**2) / 2 - np.log(sd * (2 * np.pi) ** 0.5)
    points = np.random.default_rng(0).random((POINTS // (1 if len(x) <= 100 else 5), x.shape[1]))
    blocks = np.split(points, -(-len(points) // getattr(predict, "block", BLOCK)))
    predicting = timed(lambda: [predict(block) for block in blocks])[1]
    return {
        "rmse": float((np.sqrt(((mean - truth) ** 2).mean(axis=0)) / truth.std(axis=0)).mean()),
        "missed": float(missed.mean()),
        "log density": float(np.mean(np.asarray(log_density) + np.log(truth.std(axis=0)))),
        "fit s": fitting,
        "predict s": predicting * POINTS / len(points),
    }


PACKAGES = {f.__name__: f for f in (hmwidgets, scikit_learn, mogp, autoemulate)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fit, (_, package, result, *files) = PACKAGES[sys.argv[1]], sys.argv
    # Imports and compiling are not timed.
    warm = np.load(files[1])
    measure(fit, **warm)
    with open(result, "w") as stream:
        for file in files:
            try:
                figures = measure(fit, **np.load(file))
            except (RuntimeError, np.linalg.LinAlgError):
                figures = {}  # a failed fit counts for nothing, good or bad
            print(json.dumps(figures), file=stream, flush=True)
