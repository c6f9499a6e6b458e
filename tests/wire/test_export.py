import json

import numpy as np
import pytest

import firstalarm
from support import GAS, real
from support.tables import assert_same_events, labels
from support.wire import START, Talk, adu, columns, decoded, poll, tshark, write


def test_the_gas_capture_with_injected_attacks_is_modbus_to_tshark_and_reads_back(tmp_path):
    gas, options = firstalarm.read(real(GAS)), {"inject": ["CMRI:5", "MPCI:5", "MFCI:2", "DoS:2"]}
    pcap, label_file, *_ = firstalarm.convert(gas, tmp_path / "gas.pcap", **options).files
    table = firstalarm.read(firstalarm.convert(gas, tmp_path / "gas.parquet", **options).files[0])
    back = firstalarm.read(pcap, labels=label_file, register_map="gas")
    assert labels(back) == labels(table)
    np.testing.assert_array_equal(back.read().time, table.read().time)
    # The table gives a pressure of 0 to 40 requests of the function scan, and a request cannot carry one.
    expected, [pressure, asks] = (
        table.read().values,
        table.layout.columns(["pressure measurement", "command response"]),
    )
    expected = np.where(
        (expected[:, [asks]] == 1) & (np.arange(expected.shape[1]) == pressure), np.nan, expected
    )
    np.testing.assert_array_equal(columns(back, *table.layout.features), expected)
    functions = [int(code) for [[code]] in tshark(pcap, "modbus.func_code", options=("-c", 20_000))]
    assert (
        functions == (columns(table, "function")[: len(functions), 0] % 128).tolist()
        and len(functions) > 19_000
    )


def test_a_plants_own_capture_survives_injection_and_export(tmp_path):
    options = {"inject": ["rogue-write:1"], "train": "0.3"}
    files = firstalarm.convert(real("pcaps/iti/ModbusTCP.pcap"), tmp_path / "out.pcap", **options).files
    table = firstalarm.convert(real("pcaps/iti/ModbusTCP.pcap"), tmp_path / "out.parquet", **options).files[0]
    back = firstalarm.read(files[0], labels=files[1])
    assert_same_events(back, firstalarm.read(table), ("time", "values", "message"))
    assert sum(len(codes) for [codes] in tshark(files[0], "modbus.func_code")) == len(back)


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{frame};{int(frame in (3, 4))}\n" for frame in range(1, 7)),
        "".join(f"{frame:.2E},{frame in (3, 4):.2E}\n" for frame in range(1, 7)),
        "Frame Number,Label\r\n3,attack\r\n\r\n4,attack\r\n",
        f"start,end\n{START + 2},{START + 3}\n",
        "Start;End\n2023-11-14 22:13:22;2023-11-14T23:13:23+01:00\n",
        json.dumps([{"start": START + 1.5, "end": START + 3}]),
    ],
)
def test_labels_by_frame_or_by_window(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    capture = decoded(tmp_path, Talk().polls(3), labels=tmp_path / "labels")
    assert labels(capture) == [None, None, "attack", "attack", None, None]


def test_labels_of_another_capture_are_refused(tmp_path):
    (tmp_path / "labels").write_text("".join(f"{frame};{frame % 2}\n" for frame in range(1, 99)))
    with pytest.raises(firstalarm.InputError, match="98"):
        decoded(tmp_path, Talk().polls(3), labels=tmp_path / "labels")


def test_a_register_map_gives_names_types_and_scales(tmp_path):
    (tmp_path / "map.toml").write_text(
        """register = [
            { name = "flow", address = 40, type = "float32", order = "CDAB" },
            { name = "heat", address = 42, type = "int16", scale = 0.5 },
            { name = "open", address = 43, bit = 2 },
        ]"""
    )
    talk = Talk()
    frames = [talk(adu(1, "01 03 0028 0004")), talk(adu(1, "01 03 08 0000 3fc0 fff6 0004"), True)]
    capture = decoded(tmp_path, frames, register_map=tmp_path / "map.toml")
    assert columns(capture, "flow", "heat", "open")[1].tolist() == [1.5, -5, 1]


def test_a_detector_of_dicts_gets_registers_by_address(tmp_path):
    seen = []

    class Keeps:
        def score_one(self, x):
            return seen.append(x) or 0

    talk = Talk()
    frames = [talk(poll(1, 70)), talk(adu(1, "01 03 04 0005 0006"), True)]
    firstalarm.run(write(tmp_path / "a", frames), Keeps, train="0", threshold=1)
    assert [value for name, value in seen[1].items() if name.endswith((" 70", " 71"))] == [5, 6]
