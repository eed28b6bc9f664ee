"""How long `hmw report` takes, and how large its pages are.

python benchmarks/reports.py STUDY [--all] [--repeats N]

STUDY is a finished study, such as `hmw demo` makes. Its last wave is reported in a copy.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", type=Path)
parser.add_argument("--all", action="store_true", help="all reports, in parallel and one by one")
parser.add_argument("--repeats", type=int, default=3)
args = parser.parse_args()


def measure(label: str, study: Path, *options: str, **environment: str) -> None:
    command, seconds = [sys.executable, "-m", "hmwidgets.cli", "report", study, *options], []
    for _ in range(args.repeats):
        start = time.perf_counter()
        pages = subprocess.check_output(command, text=True, env=os.environ | environment)
        seconds.append(time.perf_counter() - start)
    sizes = [Path(page).stat().st_size / 1e6 for page in pages.splitlines()]
    print(
        f"{label}: median {statistics.median(seconds):.1f} s ({min(seconds):.1f} to "
        f"{max(seconds):.1f}); pages: {len(sizes)}, the largest {max(sizes):.1f} MB",
        flush=True,
    )


with tempfile.TemporaryDirectory() as scratch:
    copy = shutil.copytree(args.study, Path(scratch, "study"))
    if args.all:
        measure("in parallel", copy)
        measure("one by one", copy, HMW_THREADS="1")
    else:
        last = len(list(copy.glob("waves/*/wave.json")))
        measure(f"wave {last}", copy, "--wave", str(last))
