"""Telling from a column's name and values whether it may be a feature, and of which group."""

import re
from collections.abc import Iterable, Sequence

from firstalarm.replay.readers.block import Block, plain_name
from firstalarm.replay.readers.newcicids import TIME_FEATURES
from firstalarm.replay.readers.times import holds_times

# Row ids, absolute times, and anything derived from the label.
_NEVER_FEATURES = re.compile(
    r"(unnamed\d*|(flow|row|record|event|packet)?id|index|indexlevel\d|row|no|record|frame(no|number)?"
    r"|ts|date|datetime|epoch|(start|end|first|last|s|l)?time(stamp)?"
    r"|(is)?(attack|malicious|anomaly|benign)(cat|category|type|name|id|label|class)?|(binary|multi)?labels?"
    r"|class|(sub)?category|episode|injected|(binary|categorized|specific)result)?\d?"
)
_ADDRESS = re.compile(
    r"(src|dst|source|dest|destination|client|server|s|d)(ip|port|addr|address|ipaddr|mac)|src|dst|ip"
)


def feature_columns(sample: Block, columns: Iterable[str]) -> list[str]:
    return [
        name
        for name in columns
        if not _NEVER_FEATURES.fullmatch(plain_name(name)) and not holds_times(sample, name)
    ]


def feature_groups(features: Sequence[str]) -> dict[str, tuple[str, ...]]:
    groups = {"addresses": tuple(name for name in features if _ADDRESS.fullmatch(plain_name(name)))}
    return groups | ({"time": TIME_FEATURES} if set(TIME_FEATURES) <= set(features) else {})
