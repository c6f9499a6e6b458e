"""Any table with a `time` and an `attack` column."""

import re
from dataclasses import replace

from firstalarm.replay.capture import Attack, Capture, CaptureBuilder
from firstalarm.replay.events import Chunk
from firstalarm.replay.readers.block import ABSENT, Block, plain_name
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.readers.recipe import Recipe, attack_codes, flow_times
from firstalarm.replay.readers.times import holds_times, read_times
from firstalarm.replay.units import SECOND

_TIME = ("time", "timestamp")
_LABEL = ("attack", "label")
_BENIGN = {"benign", "normal", "0", "false", "no", *(text.casefold() for text in ABSENT)}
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


def plain_label(attack: str, category: str = "") -> Attack | None:
    # A column of whole numbers with gaps is often saved as floats.
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", attack)
    if name.casefold() in _BENIGN:
        return None
    return Attack(name, name if category in ABSENT else category)


class PlainTable(Recipe):
    name = "table"

    def __init__(self, sample: Block, options: ReadOptions) -> None:
        super().__init__(sample, options)
        self._time = self.need(*_TIME)
        self._labels = [self.need(*_LABEL), *filter(None, [self.find("category")])]
        self._duration = self.find("duration")
        self.kind = "flow" if self._duration else "packet"
        self.features = {
            name: name
            for name in sample.table.column_names
            if not _NEVER_FEATURES.fullmatch(plain_name(name)) and not holds_times(sample, name)
        }
        self.text_features = frozenset(filter(sample.holds_text, self.features))

    @staticmethod
    def recognises(names: set[str], options: ReadOptions) -> bool:
        return bool(names.intersection(_TIME) and names.intersection(_LABEL))

    def decode(self, block: Block, builder: CaptureBuilder) -> Chunk:
        start = read_times(block, self._time)
        return Chunk.of(
            values=self.values(block, builder),
            attack=attack_codes(block, self._labels, builder, plain_label),
            record=block.records,
            **(flow_times(block, start, self._duration, SECOND) if self._duration else {"time": start}),
        )

    def finish(self, capture: Capture) -> Capture:
        addresses = tuple(name for name in capture.layout.features if _ADDRESS.fullmatch(plain_name(name)))
        return replace(capture, groups={"addresses": addresses})
