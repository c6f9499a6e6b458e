from pathlib import Path
from typing import Annotated

import typer

from firstalarm.api.rescoring import rescore
from firstalarm.cli import common


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder. It is left as it is.")],
    budget: Annotated[str | None, typer.Option(metavar="1/8h", help="False alarms allowed.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="Flag scores above this.")] = None,
    hold_off: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The pause after an alarm.")
    ] = None,
    episode_gap: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The longest pause in an episode.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the answer as a run folder.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    saved = out is not None
    result = rescore(
        run,
        out=out,
        page=saved,
        budget=budget,
        threshold=threshold,
        hold_off=hold_off,
        episode_gap=episode_gap,
    )
    common.show_result(result, as_json, saved)
