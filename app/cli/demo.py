import sys
from typing import Annotated, Any

import typer

from firstalarm.api.demonstration import REPLAYED_HOURS, TRAINING_HOURS, demo
from firstalarm.api.extensions.pacing import Pacing
from firstalarm.cli import common
from firstalarm.cli.progress import shown_progress

INTRODUCTION = f"""\
The data in this demo is simulated: {TRAINING_HOURS + REPLAYED_HOURS} hours of Modbus on a gas pipeline.
The detector learns from the first {TRAINING_HOURS} hours, which hold no attack. While the rest is replayed,
one attack of each of seven categories is injected. It has seen none of them.
"""
NEXT_STEPS = """
Next:
  firstalarm demo --speed 600    watch it happen
  firstalarm live                attack the plant from the keyboard, over real Modbus
  firstalarm replay CAPTURE      measure on real traffic (firstalarm fetch gets the public sets)"""


@common.with_options(Pacing, only=["speed"])
def command(
    detector: common.DetectorName = "profile",
    param: common.Params = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other attacks.")] = 0,
    out: common.Out = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Simulate a gas pipeline, inject unseen attacks and measure a detector. It needs no download."""
    print(INTRODUCTION, file=sys.stderr if as_json else sys.stdout, flush=True)
    with shown_progress() as progress:
        result = demo(
            detector,
            params=common.parse_params(param),
            seed=seed,
            out=out or common.new_folder("demo"),
            progress=progress,
            **options,
        )
    common.show_result(result, as_json)
    if not as_json:
        print(NEXT_STEPS, file=sys.stderr)
