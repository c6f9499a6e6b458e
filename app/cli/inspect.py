from typing import Annotated, Any

import typer

from firstalarm.api.inspection import inspect
from firstalarm.cli import common
from firstalarm.replay.folder import to_json
from firstalarm.replay.readers.options import ReadOptions


@common.with_options(ReadOptions)
def command(
    capture: Annotated[str, typer.Argument(metavar="CAPTURE", help="A file, folder or zip; - is a pipe.")],
    as_json: common.Json = False,
    **options: Any,
) -> None:
    inspection = inspect(capture, **options)
    print(to_json(inspection.facts) if as_json else inspection)
