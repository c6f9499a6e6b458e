"""What the benchmarks share. Each bench_*.py has a function `measure` that yields `Figure`s."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("FIRSTALARM_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
GAS = DATA / "gas/IanArffDataset.arff.xz"
FLOWS = DATA / "newcicids/CICIDS2017_improved_sample.zip"


@dataclass(frozen=True)
class Figure:
    what: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    target: str = ""
    # None where there is no target.
    met: bool | None = None


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="firstalarm-bench-") as folder:
        yield Path(folder)


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


def versus(what: str, ours_per_s: float, peer: str, peer_per_s: float, target: float = 2) -> Figure:
    ratio = ours_per_s / peer_per_s
    return Figure(
        what, f"{ours_per_s:,.0f}/s", f"{peer}: {peer_per_s:,.0f}/s", ratio, f"≥ {target:g}x", ratio >= target
    )


def within(what: str, value: float, limit: float, unit: str = "s") -> Figure:
    return Figure(what, f"{value:.3g} {unit}", target=f"< {limit:g} {unit}", met=value < limit)


def command(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run firstalarm as a whole process. Returns its seconds and its peak memory in MB."""
    # A small go-between, since a child's peak memory starts at its parent's.
    probe = (
        "import resource, subprocess, sys, time; t = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    words = [sys.executable, "-c", probe, sys.executable, "-m", "firstalarm", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes
