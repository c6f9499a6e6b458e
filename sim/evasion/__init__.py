"""An attacker who queries a detector and perturbs recorded events until they pass."""

from firstalarm.replay.errors import InputError

# Queries for one event. The first shows whether it is flagged as it is.
DEFAULT_QUERIES = 50
MAX_QUERIES = 10_000


def check_queries(queries: int) -> None:
    if not 2 <= queries <= MAX_QUERIES:
        raise InputError(f"--queries: {queries} is not between 2 and {MAX_QUERIES:,}.")
