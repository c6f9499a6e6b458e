"""Public captures, against tshark and against the gas pipeline's table."""

from collections import Counter

import numpy as np
import pytest

import firstalarm
from support import GAS, real
from support.wire import attack_names, columns, tshark

VALID = (
    *("iti/ModbusTCP", "iti/modbus_test_2", "icsnpp/modbus_example", "ipal/modbus", "ndpi/umas"),
    *("zeek/modbusSmall", "zeek/modbus-and-non-modbus-p502", "zeek/modbus-eit"),
    *("emreekin/IllegalFunction", "emreekin/ModbusFloat"),
    *("lemay/send_a_fake_command_modbus_6RTU_with_operate", "lemay/moving_two_files_modbus_6RTU"),
)


def published(name):
    """The number of frames, and tshark's count of each function."""
    rows = (line.split("\t") for line in real("pcaps/tshark-counts.tsv").read_text().splitlines())
    row = next(row for row in rows if row[0] == f"{name}.pcap")
    return int(row[2]), dict(map(int, pair.split(":")) for pair in row[4].split(","))


@pytest.mark.parametrize("name", VALID)
def test_counts_equal_tsharks_and_every_frame_is_accounted_for(name):
    capture = firstalarm.read(real(f"pcaps/{name}.pcap"))
    events, (frames, functions) = capture.read(), published(name)
    assert Counter((events.message // 2).tolist()) == functions
    assert len(set(events.record)) + sum(capture.inputs[0].skipped.values()) == frames


def test_invalid_frames_are_events_where_tshark_gives_up():
    name = "iti/modbus_test_data_part1"
    capture = firstalarm.read(real(f"pcaps/{name}.pcap"))
    events = capture.read()
    # tshark decodes nothing in five frames. 76 and 78 state a length of 34,820, 80 and 82 state protocol 16,
    # and 113 follows the two surplus bytes of frame 111. Each is a malformed event here.
    invalid = np.isin(events.record, [76, 78, 80, 82, 113])
    assert columns(capture, "malformed")[invalid, 0].tolist() == [2] * 5
    assert Counter((events.message[~invalid] // 2).tolist()) == published(name)[1]


@pytest.mark.parametrize("name", VALID)
def test_values_equal_tsharks(name):
    path = real(f"pcaps/{name}.pcap")
    fields = ("frame.number", "frame.time_epoch", "mbtcp.unit_id", "mbtcp.len", "modbus.exception_code")
    fields += ("modbus.regnum16", "modbus.regval_uint16", "modbus.bitnum", "modbus.bitval")
    capture, theirs = firstalarm.read(path), tshark(path, *fields)
    events = capture.read()
    heads = columns(capture, "unit", "length", "exception", "function", "reply", "start", "count")
    values = columns(capture, *(name for name in capture.layout.features if name.startswith("value")))
    assert [int(frame[0][0]) for frame in theirs] == sorted(set(events.record))
    for (number,), (time,), *rest in theirs:
        units, lengths, exceptions, numbers, registers, bit_numbers, bits = ([*map(int, r)] for r in rest)
        own = np.flatnonzero(events.record == int(number))
        assert set(events.time[own]) == {int(time.replace(".", ""))}
        assert heads[own, :2].T.tolist() == [units, lengths]
        assert [code for code in heads[own, 2] if code == code] == exceptions
        words, places, flags, flag_places, paired = [], [], [], [], True
        for row in own[np.isnan(heads[own, 2])]:
            function, reply, start, count = heads[row, 3:].astype(int)
            present = values[row][~np.isnan(values[row])].astype(int).tolist()
            paired &= start >= 0
            if (function, reply) in ((3, 1), (4, 1), (16, 0)):
                words, places = words + present, [*places, *range(start, start + count)]
            elif (function, reply) in ((1, 1), (2, 1)) and start >= 0:
                unpacked = (
                    [word >> bit & 1 for word in present for bit in range(16)] if count > 126 else present
                )
                flags, flag_places = flags + unpacked[:count], [*flag_places, *range(start, start + count)]
        assert (words, flags) == (registers, bits), number
        # tshark numbers the registers of a reply with no request from 0; here their start is unknown.
        assert not paired or (places, flag_places) == (numbers, bit_numbers), number


def test_writes_that_tshark_shows_only_as_bytes():
    capture = firstalarm.read(real("pcaps/icsnpp/modbus_example.pcap"))
    names = ("function", "start", "count", *(f"value {n}" for n in range(4)), "read start", "read count")
    by_frame = dict(zip(capture.read().record, np.nan_to_num(columns(capture, *names), nan=-1), strict=True))
    assert by_frame[36].tolist() == [5, 1, 1, 1, -1, -1, -1, -1, -1]
    assert by_frame[40].tolist() == [6, 1, 1, 0xABCD, -1, -1, -1, -1, -1]
    assert by_frame[52].tolist() == [15, 1, 4, 1, 0, 0, 1, -1, -1]
    assert by_frame[84].tolist() == [23, 2, 3, 0xAA, 0xBB, 0xCC, -1, 1, 4]
    assert by_frame[86].tolist() == [23, 1, 4, 0xAA, 0xAA, 0xBB, 0xCC, -1, -1]


def test_raw_gas_frames_equal_the_table_but_for_its_faults():
    table, raw = firstalarm.read(real(GAS)), firstalarm.read(real("gas/IanRawDataset.partial.txt.xz"))
    ours, theirs = raw.read(), table.read()
    rows = theirs.time.searchsorted(ours.time)
    assert len(ours) == 101_314 and (theirs.time[rows] == ours.time).all()
    names = np.array(attack_names(raw))
    assert (np.array(attack_names(table))[rows] == names).all()
    expected = ours.values.copy()
    address, function, pressure = raw.layout.columns(["address", "function", "pressure measurement"])
    # The table read a unit's hex digits as decimal, up to the first letter.
    units = [int("0" + f"{unit:02x}".rstrip("abcdef")) for unit in range(32)]
    expected[:, address] = np.array(units)[expected[:, address].astype(int)]
    # It has 0 for a forged pressure that is negative or not a number, and in the scan's read request.
    lost = (expected[:, pressure] < 0) | (np.isnan(expected[:, pressure]) & (expected[:, function] == 3))
    expected[lost & np.isin(names, ["24", "25", "26", "28", "29", "32"]), pressure] = 0
    np.testing.assert_array_equal(theirs.values[rows], expected)


def test_a_real_attack_replays_with_its_label_file():
    path = real("pcaps/lemay/send_a_fake_command_modbus_6RTU_with_operate.pcap")
    labels = path.with_name(f"{path.stem}_labeled.csv")
    result = firstalarm.run(path, labels=[labels], train=0.4)
    (episode,) = result.episodes.itertuples()
    (first,) = tshark(path, "frame.time_epoch", only="frame.number == 1", options=("-c", 1))
    assert episode.events == 2
    assert episode.onset.timestamp() - float(first[0][0]) == pytest.approx(289.511, abs=0.001)


def test_an_attack_with_no_modbus_message_is_not_called_missed():
    path = real("pcaps/lemay/moving_two_files_modbus_6RTU.pcap")
    result = firstalarm.run(path, labels=[path.with_name(f"{path.stem}_labeled.csv")])
    assert result.run["results"]["attacks"] == []
    assert "neither detected nor missed" in " ".join(str(result).split())


@pytest.mark.parametrize("attack", ["rogue-write", "scan", "reading", "flood"])
def test_a_short_unlabelled_capture_takes_injected_attacks(attack):
    result = firstalarm.run(real("pcaps/iti/ModbusTCP.pcap"), inject=[attack])
    (episode,) = result.episodes.itertuples()
    assert episode.injected and attack in (episode.attack, episode.category)
    assert episode.events == result.scores["injected"].sum() > 0


def test_a_new_unit_outranks_the_rare_messages_that_half_a_minute_of_training_missed():
    assert firstalarm.run(real("pcaps/iti/ModbusTCP.pcap"), inject="unit-scan").results["detected"] == 1
