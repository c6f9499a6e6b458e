"""NewCICIDS: the corrected CICIDS2017 flows."""

from dataclasses import replace

import numpy as np

from firstalarm.replay.capture import Attack, Capture, CaptureBuilder
from firstalarm.replay.errors import InputError
from firstalarm.replay.events import BENIGN, Chunk
from firstalarm.replay.readers.block import Block, plain_name
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.readers.recipe import Recipe, attack_codes, flow_times
from firstalarm.replay.readers.times import read_times
from firstalarm.replay.units import DAY, format_time

_STATISTICS = ("Mean", "Std", "Max", "Min")
TIME_FEATURES = (
    *("Flow Duration", "Flow Packets/s"),
    *(f"Flow IAT {statistic}" for statistic in _STATISTICS),
    *(f"{side} IAT {statistic}" for side in ("Fwd", "Bwd") for statistic in ("Total", *_STATISTICS)),
    *(f"{state} {statistic}" for state in ("Active", "Idle") for statistic in _STATISTICS),
)
ADDRESSES = ("Src IP", "Src Port", "Dst IP", "Dst Port")
FLOW_FEATURES = (
    *(
        "Protocol",
        "Total Fwd Packet",
        "Total Bwd packets",
        "Total Length of Fwd Packet",
        "Total Length of Bwd Packet",
    ),
    *(f"{side}Packet Length {statistic}" for side in ("Fwd ", "Bwd ", "") for statistic in _STATISTICS),
    *("Packet Length Variance", "Flow Bytes/s", "Fwd Packets/s", "Bwd Packets/s", "Down/Up Ratio"),
    *(f"{side} {flag} Flags" for flag in ("PSH", "URG", "RST") for side in ("Fwd", "Bwd")),
    *(f"{flag} Flag Count" for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR", "ECE")),
    *(
        "Fwd Header Length",
        "Bwd Header Length",
        "Average Packet Size",
        "Fwd Segment Size Avg",
        "Bwd Segment Size Avg",
    ),
    *(f"{side} {bulk} Avg" for side in ("Fwd", "Bwd") for bulk in ("Bytes/Bulk", "Packet/Bulk", "Bulk Rate")),
    *(f"Subflow {side} {unit}" for side in ("Fwd", "Bwd") for unit in ("Packets", "Bytes")),
    *("FWD Init Win Bytes", "Bwd Init Win Bytes", "Fwd Act Data Pkts", "Fwd Seg Size Min"),
    *("ICMP Code", "ICMP Type", "Total TCP Flow Time"),
    *TIME_FEATURES,
)
_CATEGORIES = {
    "Brute force": ("FTP-Patator", "SSH-Patator"),
    "DoS": ("DoS GoldenEye", "DoS Hulk", "DoS Slowhttptest", "DoS Slowloris"),
    "Web attack": ("Web Attack - Brute Force", "Web Attack - SQL Injection", "Web Attack - XSS"),
    "Scan": ("Portscan", "Infiltration - Portscan"),
    **{name: (name,) for name in ("Heartbleed", "Infiltration", "Botnet", "DDoS")},
}
_ATTACKS = {
    plain_name(name): Attack(name, category) for category, names in _CATEGORIES.items() for name in names
}


def _is_attempt(label: str) -> bool:
    return plain_name(label).endswith("attempted")


def flow_label(label: str) -> Attack | None:
    if not label:
        raise InputError("stands where a label is needed")
    # The data set's authors advise counting attempts that had no effect as benign.
    if plain_name(label) == "benign" or _is_attempt(label):
        return None
    return _ATTACKS.get(plain_name(label), Attack(label, label))


class NewCicids(Recipe):
    name = "NewCICIDS"
    kind = "flow"
    text_features = frozenset({"Src IP", "Dst IP"})

    def __init__(self, sample: Block, options: ReadOptions) -> None:
        super().__init__(sample, options)
        self._time, self._label = self.need("Timestamp"), self.need("Label")
        # Only known columns become features, so one that a user added cannot leak the label.
        self.features = {name: self.need(name) for name in FLOW_FEATURES}
        self.features |= {name: column for name in ADDRESSES if (column := self.find(name))}

    @staticmethod
    def recognises(names: set[str], options: ReadOptions) -> bool:
        own = {"totalfwdpacket", "totallengthoffwdpacket", "fwdinitwinbytes", "totaltcpflowtime"}
        return len(names & own) >= 3 and not {"time", "attack"} <= names

    def decode(self, block: Block, builder: CaptureBuilder) -> Chunk:
        values = self.values(block, builder)
        if (infinite := np.isinf(values)).any():
            builder.notes["infinite cell (a rate over no time), read as absent"] += int(infinite.sum())
            values[infinite] = np.nan
        index, labels = block.texts(self._label)
        attempts = np.array(list(map(_is_attempt, labels)))[index]
        builder.notes["flow labelled Attempted, counted as benign"] += int(attempts.sum())
        start = read_times(block, self._time)
        if start.max() < DAY:
            block.fail(
                0, self._time, "is a spreadsheet's day number, not a time. Save the column as ISO 8601"
            )
        return Chunk.of(
            values=values,
            attack=attack_codes(block, [self._label], builder, flow_label),
            record=block.records,
            **flow_times(block, start, self.features["Flow Duration"], unit=1000),
        )

    def finish(self, capture: Capture) -> Capture:
        addresses = tuple(name for name in ADDRESSES if name in capture.layout.features)
        capture = replace(capture, groups={"time": TIME_FEATURES, "addresses": addresses})
        midnight = (capture.time_at(0) // DAY + 1) * DAY
        first_day = capture.position(midnight)
        benign = all((chunk.attack == BENIGN).all() for chunk in capture.chunks(0, first_day, values=False))
        return (
            replace(capture, default_train=format_time(midnight)[:10])
            if benign and first_day < len(capture)
            else capture
        )
