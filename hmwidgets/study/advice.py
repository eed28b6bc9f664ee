"""Say in plain words what a wave found, how far to trust it, and what to do next."""

from hmwidgets.errors import listed
from hmwidgets.match.volume import Volume, share
from hmwidgets.study.record import WaveRecord

_SMALL_ERROR = 0.3  # adds under 5% to the total sd
_LITTLE_CUT = 0.9
_POORLY_MIXED = 0.4
_MOST_NOTES = 8


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def finding(record: WaveRecord) -> str:
    """Say what was ruled out, and by which outputs."""
    start = f"Wave {record.number}, with {_count(record.runs, 'new run')},"
    if record.volume == 0:
        return f"{start} leaves no input that can match all the targets at once."
    left = Volume(record.volume, record.volume_lower, record.volume_upper)
    if record.kept == 1:
        return f"{start} ruled out nothing. The share of the input box still plausible is {left}."
    main = [f"{name!r} ({part:.0%})" for name, part in record.blame.items() if part >= 0.1][:3]
    by = f", mainly through {', '.join(main)}" if main else ", through many outputs together"
    return (
        f"{start} kept {share(record.kept)} of the region before it and ruled out the rest{by}. "
        f"The share of the input box still plausible is {left}."
    )


def trust(record: WaveRecord) -> list[str]:
    """Say how likely it is that inputs which really fit have been lost."""
    verdicts = [c["verdict"] for c in record.checks]
    said = [
        f"{verdicts.count('good')} of {_count(len(verdicts), 'emulator')} predicted unseen runs "
        f"well, and {_count(record.matches, 'run')} of this wave matched every target."
    ]
    if record.expected_loss is None:
        said.append(
            "A textbook rule was used. It can lose inputs that really fit, and gives no estimate "
            "of how many; the default rule does."
        )
    elif record.volume:
        lost = share(record.expected_loss) if record.expected_loss >= 1e-4 else "under 0.01%"
        said.append(f"Of the inputs that really fit, {lost} are expected to have been lost so far.")
    if record.held_back:
        said.append(
            "The cut stopped short of what the emulators would allow, so that the next wave's runs "
            "can check them first."
        )
    if record.matches_missed:
        said.append(
            f"The cut was made shallower than planned, because held-out predictions would have "
            f"lost {_count(record.matches_missed, 'matching run')}."
        )
    if record.matches_ruled_out:
        said.append(
            f"Warning: the cuts rule out {record.matches_ruled_out} of the "
            f"{_count(record.known_matches, 'run')} known to match."
        )
    return said


def cautions(record: WaveRecord) -> list[str]:
    """Return what else the user should know."""
    said = []
    if record.failed:
        said.append(
            f"{_count(record.failed, 'run')} failed or lacked a target's output. "
            "Their other outputs were used, and a failed run alone rules nothing out."
        )
    if record.failure_model:
        actions = {"avoid": "Designs steer away from it", "rule-out": "It is ruled out, as asked"}
        action = actions.get(record.judgements["failures"], "Designs ignore that, as asked")
        said.append(f"The simulator fails mostly in one part of the input box. {action}.")
    if record.outside_ranges:
        said.append(
            f"{_count(record.outside_ranges, 'run')} lay outside the input ranges "
            "and still trained the emulators."
        )
    if record.memory > _POORLY_MIXED and record.volume:
        said.append(
            f"The region is hard to move about in (correlation {record.memory:.2f} remained), "
            "so its sample is less even than usual."
        )
    said += record.notes[:_MOST_NOTES]
    if len(record.notes) > _MOST_NOTES:
        said.append(f"There are {len(record.notes) - _MOST_NOTES} more notes in wave.json.")
    return said


def next_step(record: WaveRecord) -> str:
    """Advise whether to stop (Jackson 2018, section 3.5)."""
    if record.volume == 0:
        needs = [f"{sd:.3g} for {name!r}" for name, sd in list(record.conflicts.items())[:8]]
        fix = f" An extra discrepancy sd of {', '.join(needs)} would give a match." if needs else ""
        culprits = listed(record.conflicts or record.blame) or "the simulator's failures"
        return (
            f"Stop: nothing matches. The conflict lies in {culprits}."
            f"{fix} Check these targets, their errors and the input ranges."
        )
    ratios, unfinished = record.emulator_error, record.held_back or record.unused
    worst = max(ratios, key=ratios.__getitem__, default="")
    if worst and not unfinished and ratios[worst] < _SMALL_ERROR:
        return (
            "You can stop: the emulators' error is now small beside the errors of the targets, "
            "so more runs would change little."
        )
    if record.kept > _LITTLE_CUT and record.number > 1:
        if record.matches >= 0.8 * record.runs:
            return "You can stop: the region has stopped shrinking, and most runs in it match."
        return (
            "The region has stopped shrinking, although many runs in it do not match. "
            "Stop here, or make the next wave several times larger."
        )
    if not worst or ratios[worst] < _SMALL_ERROR:
        return "Run another wave."
    return (
        f"Run another wave: the error of the emulator of {worst!r} is {ratios[worst]:.2g} times "
        "that of its target."
    )


def summary(record: WaveRecord) -> list[str]:
    """Return the whole account of a wave, in short paragraphs."""
    return [finding(record), " ".join(trust(record)), *cautions(record), next_step(record)]
