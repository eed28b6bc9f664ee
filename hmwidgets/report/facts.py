"""What a report states of a study, in words and tables. It reads saved results alone."""

import hashlib
import platform
from importlib.metadata import version

import numpy as np
import pandas as pd

from hmwidgets import __version__
from hmwidgets.errors import listed
from hmwidgets.match import resolution
from hmwidgets.match.volume import share
from hmwidgets.study import advice
from hmwidgets.study.judgements import ORDERS
from hmwidgets.study.study import Study
from hmwidgets.study.wave import Wave

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "jax", "bokeh", "papermill")
_FOUND = "What was found."
_LITTLE_RESOLVED = 0.1
_WORST_FIRST = {"unreliable": 0, "weak": 1, "constant": 2, "good": 3}
_RULES = {
    "joint": "an input is ruled out when it has too small a chance of matching all targets at once",
    "max": "an input is ruled out by its largest implausibility",
    "second-max": "an input is ruled out by its second largest implausibility",
    "third-max": "an input is ruled out by its third largest implausibility",
    "credible": "an input is ruled out when even its lowest credible implausibility is too large",
    "multivariate": "an input is ruled out by its distance from all targets together",
}
_FAILURES = {
    "avoid": "new runs avoid those inputs, which are not ruled out",
    "ignore": "nothing is done",
    "rule-out": "those inputs are ruled out",
}


def scope(study: Study, wave: Wave) -> str:
    """Say how large the study is, up to this wave."""
    definition, runs = study.definition, sum(w.runs for w in study.waves_until(wave.number))
    sizes = f"Inputs: {len(definition.inputs.names):,}. Targets: {len(definition.targets.names):,}."
    return f"A Bayesian history match. {sizes} Simulator runs so far: {runs:,}."


def account(wave: Wave) -> dict[str, str | list[str]]:
    """Return what a wave found, how far to trust it and what to do next."""
    return {
        _FOUND: advice.finding(wave.record),
        "How far to trust it.": advice.trust(wave.record),
        "Take note.": advice.cautions(wave.record),
        "What to do next.": advice.next_step(wave.record),
    }


def _learnt(study: Study) -> str:
    """Name the inputs whose variance the waves have cut most, and those left nearly untouched."""
    names, points = study.definition.inputs.names, study.waves[-1].arrays.population.points
    before, after = resolution.box_covariance(len(names)), resolution.covariance(points)
    resolved = pd.Series(resolution.each_resolution(before, after), names).nlargest(len(names))
    best, vague = resolved[resolved >= _LITTLE_RESOLVED][:4], resolved[resolved < _LITTLE_RESOLVED]
    shares = ", ".join(f"{name!r} ({part:.0%})" for name, part in best.items())
    parts = [f"most about {shares}, as shares of their variance resolved"] * bool(shares)
    parts += [f"little about {listed(vague.index)}"] * bool(len(vague))
    return f"Taking one input at a time, the targets say {', and '.join(parts)}."


def overall_account(study: Study) -> dict[str, str | list[str]]:
    """Return the last wave's account, opening with what all the waves found together."""
    last = study.waves[-1]
    if last.volume.value == 0:
        return account(last)
    found = [
        f"After wave {last.number}, the share of the input box still plausible is {last.volume}.",
        _learnt(study),
        f"Of all the runs, {last.record.known_matches:,} match every target.",
    ]
    return account(last) | {_FOUND: found}


def judgements(study: Study, wave: Wave) -> dict[str, str]:
    """Return the choices under which a wave was cut."""
    own, targets = wave.judgements, study.definition.targets
    stated = {"Rule": f"{own.rule}: {_RULES[own.rule]}"}
    if own.rule == "joint":
        stated["Loss budget"] = f"{share(own.budget)} of the inputs that really fit, over all waves"
    elif own.rule != "multivariate" or own.cutoffs:
        cutoffs = zip(ORDERS, own.order_cutoffs, strict=True)
        stated["Cutoffs"] = ", ".join(f"{order} {value:g}" for order, value in cutoffs if value)
    count = len(own.counted(targets))
    stated["Targets"] = (
        f"{count:,} of {len(targets.names):,} counted, and {len(wave.record.used):,} could be used"
    )
    if own.datasets:
        stated["Datasets"] = listed(own.datasets, 20)
    if targets.correlations:
        stated["Errors"] = "correlated between targets, as study.toml states"
    if study.definition.constraints:
        stated["Constraints"] = "; ".join(study.definition.constraints)
    settings = ", ".join(f"{name} {value}" for name, value in own.emulator.items())
    settings = "your own" if study.definition.own_emulator else settings
    stated["Emulators"] = settings or "chosen automatically"
    return stated | {"Where runs fail": _FAILURES[own.failures]}


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table.notna() & (table != "")).any()]


def inputs(study: Study) -> pd.DataFrame:
    """Return the inputs' table, with the user's notes."""
    return _filled(study.inputs)


def targets(study: Study, wave: Wave) -> pd.DataFrame:
    """Return the targets' table, with the outputs that match each and whether it was used."""
    table, (lower, upper) = study.targets, study.definition.targets.goals.interval
    table = table.rename(columns={"lower": "at least", "upper": "at most"})
    ends = {"matches from": lower, "matches to": upper}
    table = table.assign(**{k: np.where(np.isfinite(end), end, np.nan) for k, end in ends.items()})
    return _filled(table.assign(used=table["name"].isin(wave.record.used)))


def checks(wave: Wave) -> pd.DataFrame:
    """Return how each output's emulator fared on runs that it had not seen, the worst first."""
    table = wave.diagnostics.sort_values("error", ascending=False, kind="stable")
    table = table.sort_values("verdict", key=lambda v: v.map(_WORST_FIRST), kind="stable")
    table["in 99% interval"] = table["coverage"].map(share)
    return table[["verdict", "reason", "runs", "in 99% interval", "emulator", "used"]]


def blame(wave: Wave) -> pd.DataFrame:
    """Return the share of what a wave ruled out that is put down to each output."""
    shares = {name: share(part) for name, part in wave.record.blame.items()}
    return pd.Series(shares, name="share", dtype=object).rename_axis("ruled out by").to_frame()


def _spread(values: pd.Series) -> list[str]:
    if values.dtype.kind not in "iuf":
        shares = values.value_counts(normalize=True)
        levels = ", ".join(f"{level} ({share(part)})" for level, part in shares.items() if part)
        return ["", "", "", levels]
    ends = np.quantile(values, [0, 0.5, 1], method="nearest")
    # A range that is narrow beside its values needs more digits for its ends to differ.
    narrowness = np.abs(ends).max() / np.ptp(ends) if np.ptp(ends) else 1
    digits = 12 if values.dtype.kind != "f" else 3 + int(np.clip(np.log10(narrowness), 0, 9))
    return [*(f"{float(f'{end:.{digits}g}'):.12g}" for end in ends), ""]


def plausible_values(study: Study, wave: Wave) -> pd.DataFrame:
    """Return each input's range at the start, and its values in the wave's saved sample."""
    ranges = study.definition.inputs
    sample = ranges.from_unit(wave.arrays.population.points)[ranges.names]
    if sample.empty:
        return pd.DataFrame()
    start = study.inputs.set_index("name")
    rows = {
        name: [
            "" if name in ranges.levels else "{lower:.8g} to {upper:.8g}".format(**start.loc[name]),
            *_spread(sample[name]),
        ]
        for name in ranges.names
    }
    columns = ["range at the start", "lowest", "median", "highest", "levels left"]
    return _filled(pd.DataFrame.from_dict(rows, "index", columns=columns)).rename_axis("input")


def waves(study: Study) -> pd.DataFrame:
    """Return a row of figures for each wave."""
    rows = [
        {
            "wave": wave.number,
            "runs": wave.runs,
            "failed": wave.failed,
            "matching": wave.record.matches,
            "rule": wave.judgements.rule,
            "targets used": len(wave.record.used),
            "kept": share(wave.record.kept),
            "volume": share(wave.volume.value),
            "95% interval": f"{share(wave.volume.lower)} to {share(wave.volume.upper)}",
            "expected loss": "" if (loss := wave.record.expected_loss) is None else f"{loss:.2%}",
        }
        for wave in study.waves
    ]
    return _filled(pd.DataFrame(rows))


def projections(study: Study) -> pd.DataFrame:
    """Return what is expected over the region of the outputs that have no target."""
    targeted = set(study.definition.targets.names)
    names = [name for name in study.waves[-1].record.outputs if name not in targeted]
    if not names or study.volume().value == 0 or study.definition.own_emulator:
        return pd.DataFrame()
    return study.project(*names)[["2.5%", "50%", "97.5%", "sd", "emulator_sd"]]


def provenance(study: Study, wave: Wave) -> dict[str, str]:
    """Return the seed, the simulator and the versions."""
    simulator = study.definition.simulator
    made_by = dict.fromkeys(w.record.version for w in study.waves_until(wave.number))
    software = {"hmwidgets": __version__, "Python": platform.python_version()}
    software |= {name: version(name) for name in _LIBRARIES}
    return {
        "Seed": str(study.definition.seed),
        "Simulator": simulator.get("function") or simulator.get("command") or "not recorded",
        "Waves made by": f"hmwidgets {', '.join(made_by)}",
        "Report made by": ", ".join(f"{name} {number}" for name, number in software.items()),
        "Result's fingerprint": wave.record.arrays,
    }


def hashes(study: Study, wave: Wave) -> pd.DataFrame:
    """Return the SHA-256 hash of each file that the waves up to this one follow from."""
    files = {"study.toml": hashlib.sha256((study.path / "study.toml").read_bytes()).hexdigest()}
    for each in study.waves_until(wave.number):
        files |= {f"runs/{name}": digest for name, digest in each.record.run_files.items()}
    return pd.DataFrame(files.items(), columns=["file", "SHA-256"])
