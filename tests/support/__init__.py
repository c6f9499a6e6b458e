"""What tests share: the real data, the command line and small made-up captures."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("FIRSTALARM_DATA", ROOT.parent / "shared" / "data"))
GAS = "gas/IanArffDataset.arff.xz"
FLOWS = "newcicids/CICIDS2017_improved_sample.zip"


def real(name):
    """The path of a real capture. Skips the test where it is absent."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in {DATA}; set FIRSTALARM_DATA")
    return DATA / name


def cli(*arguments, **options):
    """Run the command line in a process of its own."""
    command = [sys.executable, "-m", "firstalarm", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
