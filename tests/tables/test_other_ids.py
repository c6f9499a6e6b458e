"""The Suricata and Zeek records here follow their documentation. Neither program wrote them."""

import json
import sys

import pandas as pd
import pytest

import firstalarm
from support.core import plant
from support.wire import CLIENT, SERVER, START, Talk, write

LEVELS = """
import json, sys
for line in sys.stdin:
    open(sys.argv[1], "a").write(line)
    level = json.loads(line).get("level", 0)
    print(json.dumps({"score": level, "reason": f"level {level}"}), flush=True)
"""
# The attack is frames 11 and 12, and frame 31 is a false alarm.
FRAMES = (11, 31)
ENDS = {"src_ip": CLIENT, "src_port": 40000, "dest_ip": SERVER, "dest_port": 502}
ZEEK_ENDS = dict(zip(("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"), ENDS.values(), strict=True))


def stamp(frame, zone="UTC"):
    return pd.Timestamp(START + frame - 1, unit="s", tz=zone).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def eve(frame, **more):
    alert = {"action": "allowed", "signature": "odd read", "severity": 2}
    return {"timestamp": stamp(frame, "Europe/Berlin"), "event_type": "alert", **ENDS, "alert": alert, **more}


LOGS = {
    "EVE": lines([{"timestamp": stamp(1), "event_type": "flow"}, *(eve(n, pcap_cnt=n) for n in FRAMES)]),
    "EVE, live": lines(map(eve, FRAMES)),
    "Zeek JSON": lines({"ts": START + n - 1.0, **ZEEK_ENDS, "note": "Odd::Read"} for n in FRAMES),
    "Zeek": "#separator \\x09\n#fields\tts\tid.orig_h\tid.resp_h\tnote\tmsg\n"
    + "".join(f"{START + n - 1}.000000\t{CLIENT}\t{SERVER}\tOdd::Read\t-\n" for n in FRAMES),
    "IPAL": lines({"id": n - 1, "timestamp": START + n - 1, "ids": n in FRAMES} for n in range(1, 41)),
    "CSV of times": "Time;Message\n" + "".join(f"{stamp(n)};odd\n" for n in FRAMES),
    "CSV of frames": "frame\n11\n31\n",
}


def scored(tmp_path, log, **options):
    (tmp_path / "labels.csv").write_text("frame,attack\n11,odd\n12,odd\n")
    (tmp_path / "log").write_text(log)
    capture = write(tmp_path / "a.pcap", Talk().polls(20))
    return firstalarm.run(
        capture, labels=tmp_path / "labels.csv", alerts=tmp_path / "log", hold_off="5s", **options
    )


@pytest.mark.parametrize("name", LOGS)
def test_each_kind_of_log_is_scored_by_the_same_rules(tmp_path, name):
    result = scored(tmp_path, LOGS[name])
    assert result.scores.query("flagged").record.tolist() == list(FRAMES)
    figures = [result.results[key] for key in ("events", "recall", "latency_median_s", "false_alarms")]
    assert figures == [40, 0.5, 0, 1]


def test_an_alert_about_other_hosts_earns_nothing_and_is_counted(tmp_path):
    result = scored(tmp_path, lines([eve(11, src_ip="10.9.9.9")]))
    assert result.results["detected"] == 0 and result.run["alerts"]["unmatched"] == 1
    assert "match none" in " ".join(str(result).split())


def test_an_empty_log_detects_nothing_and_a_broken_one_is_named(tmp_path):
    assert scored(tmp_path, "").results["detected"] == 0
    with pytest.raises(firstalarm.InputError, match="log, line 2"):
        scored(tmp_path, lines([eve(11)]) + '{"event_type": "alert"}\n')


def test_a_program_scores_the_events_and_never_sees_a_label(tmp_path):
    (tmp_path / "ids.py").write_text(LEVELS)
    frame = plant(polls=200)
    result = firstalarm.run(frame, f"exec:{sys.executable} {tmp_path}/ids.py {tmp_path}/seen", threshold=50)
    assert result.scores.score.tolist() == frame.level.fillna(0)[-len(result.scores) :].tolist()
    assert result.alarms.reason[0].startswith("level 90")
    keys = {key for line in (tmp_path / "seen").read_text().splitlines() for key in json.loads(line)}
    assert keys == {"_phase", "_link", "_gap", "function", "reply", "level", "setpoint"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sleep 60", "gave no answer to line 1 in 0.3 s"),
        ("echo broken >&2; exit 3", "exited with status 3.*broken"),
        ("sed -u 's/.*/rubbish/'", "rubbish"),
        ("sed -u 's/.*/nan/'", "nan"),
        ("yes 1", "more lines than it was sent"),
        ("no-such-program", "not found"),
    ],
)
def test_a_failing_program_gives_one_clear_error(tmp_path, command, cause):
    with pytest.raises(firstalarm.DetectorError, match=cause):
        firstalarm.run(plant(polls=50), f"exec:{command}", params={"timeout": 0.3}, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
