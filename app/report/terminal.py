"""A run as text."""

from typing import Any


def as_text(run: dict[str, Any]) -> str:
    return "\n".join(
        str({k: v for k, v in row.items() if "ci" not in k}) for row in run["results"]["categories"]
    )
