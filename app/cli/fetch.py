import sys
from pathlib import Path
from typing import Annotated

import typer

from firstalarm.api.download import DATA_SETS, fetch, find_data_set
from firstalarm.report.terminal import table


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Without one, list the data sets.")
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: $FIRSTALARM_CACHE, or yours.")
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror of the same file.")
    ] = None,
) -> None:
    """Download a public data set to the cache, check its SHA-256, and print its path."""
    if name is None:
        rows = [[key, one.file, f"{one.megabytes} MB"] for key, one in DATA_SETS.items()]
        print(table(["Name", "File", "Size"], rows, texts=2))
        return
    data_set = find_data_set(name)
    print(f"fetching {data_set.file} ({data_set.megabytes} MB)…", file=sys.stderr)
    print(fetch(name, cache=cache, url=url))
    print(f"If you publish results on it, cite {data_set.citation}", file=sys.stderr)
