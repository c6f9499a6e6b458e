"""Print the table of docs/benchmarks.md: `python benchmarks/run.py [NAME...]` runs each bench_NAME.py."""

import importlib
import sys
from pathlib import Path


def main() -> None:
    names = sys.argv[1:] or sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    print("| What | firstalarm | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for name in names:
        for figure in importlib.import_module(f"bench_{name}").measure():
            ratio = "" if figure.ratio is None else f"{figure.ratio:,.{0 if figure.ratio >= 20 else 2}f}x"
            met = {True: "yes", False: "**no**", None: ""}[figure.met]
            print(
                f"| {figure.what} | {figure.ours} | {figure.peer} | {ratio} | {figure.target} | {met} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
