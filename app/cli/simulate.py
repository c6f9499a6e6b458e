from pathlib import Path
from typing import Annotated, Any

import typer

from firstalarm.api.simulation import PlantOptions, simulate
from firstalarm.cli import common
from firstalarm.cli.progress import shown_progress

ScenarioFile = Annotated[
    Path | None, typer.Argument(metavar="[SCENARIO.toml]", help="Which attacks run when, and what drifts.")
]


@common.with_options(PlantOptions)
def command(
    scenario: ScenarioFile = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .parquet, .pcap or .ipal file.")] = Path(
        "plant.parquet"
    ),
    **options: Any,
) -> None:
    """Write a labelled capture of the simulated gas pipeline. By default every attack recurs."""
    with shown_progress() as progress:
        capture = simulate(scenario, out=out, progress=progress, **options)
    assert capture.plant is not None
    runs = len(capture.plant["runs"])
    print(f"{out}: {len(capture):,} simulated events, with {runs:,} runs of {len(capture.attacks)} attacks.")
