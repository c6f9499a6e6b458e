"""An attacker who queries a detector and perturbs recorded events until they pass."""

from typing import Literal

from firstalarm.replay.errors import InputError

# Which packets of a flow the attacker moves. "own": it holds back those that it sends, and the other side
# answers as quickly as it did. "any": it moves every packet, either way.
Reach = Literal["own", "any"]
# Queries for one event. The first shows whether it is flagged as it is.
DEFAULT_QUERIES = 50
MAX_QUERIES = 10_000


def check_queries(queries: int) -> None:
    if not 2 <= queries <= MAX_QUERIES:
        raise InputError(f"--queries: {queries} is not between 2 and {MAX_QUERIES:,}.")
