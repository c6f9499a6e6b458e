import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

import firstalarm
from support import FLOWS, GAS, real
from support.core import flows, plant
from support.flows import timed_flows
from support.tables import assert_same_events, column, labels, read_text


def dated(frame, spelling):
    return frame.assign(time=pd.to_datetime(frame.time, unit="s").dt.strftime(spelling))


SAVED_AS = {
    "semicolons and decimal commas": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "byte order mark and CRLF": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "title and empty rows": lambda f: (
        "Plant 7, export\n\n" + f.to_csv(index=False).replace("\n", "\n\n,,,,,,\n", 3)
    ),
    "capitals": lambda f: f.rename(columns={"time": "TIME", "attack": " Attack"}).to_csv(index=False),
    "an index column": lambda f: f.to_csv(),
    "all quoted": lambda f: f.to_csv(index=False, quoting=1),
    "ISO dates": lambda f: dated(f, "%Y-%m-%d %H:%M:%S").to_csv(index=False),
    "day first": lambda f: dated(f, "%d.%m.%Y %H:%M:%S").to_csv(index=False),
    "month first, 12 hours": lambda f: dated(f, "%m/%d/%Y %I:%M:%S %p").to_csv(index=False),
    "milliseconds": lambda f: f.assign(time=f.time * 1000).to_csv(index=False),
    "benign spelt out": lambda f: f.fillna({"attack": "Normal"}).to_csv(index=False),
    "gzip": lambda f: gzip.compress(f.to_csv(index=False).encode()),
    "Parquet": lambda f: f.to_parquet(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_table_as_people_save_it_reads_the_same(tmp_path, how):
    frame = plant(polls=60).assign(time=lambda f: f.time.astype(int))
    assert_same_events(read_text(tmp_path, SAVED_AS[how](frame)), firstalarm.read(frame))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("time,x,attack\n03/04/2020 10:00:00,1,\n03/04/2020 10:00:01,1,\n", "--dates"),
        ("time,x,attack\n1,1,\nsoon,1,\n3,1,\n", "line 3.*soon"),
        ("time,x,attack\n1,1,\n2,1,,9,9\n", "line 3"),
        ("time,x,verdict\n1,1,benign\n2,1,attack\n", "--label-column"),
        ("time,duration,attack\n1,-4,\n", "not a possible duration"),
        (gzip.compress(b"time,x,attack\n" + b"1,2,\n" * 9999)[:-20], "truncated"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(firstalarm.InputError, match=f"table.csv.*{cause}"):
        read_text(tmp_path, text)


def test_ids_times_and_other_labels_are_never_features():
    frame = plant(polls=60).assign(
        id=lambda f: f.index, is_attack=lambda f: f.attack.notna(), src_ip="10.0.0.1"
    )
    capture = firstalarm.read(frame.assign(received=pd.to_datetime(frame.time, unit="s")))
    assert capture.choose_features() == ("function", "reply", "level", "setpoint")
    assert "src_ip" in capture.choose_features(["addresses"])


def test_flows_replay_when_they_end():
    frame = flows(count=300)
    events = firstalarm.read(frame).read()
    np.testing.assert_allclose(events.time / 1e9, np.sort(frame.time + frame.duration), rtol=0, atol=1e-5)


def test_a_table_with_no_time_gives_latency_in_events_only():
    result = firstalarm.run(plant().drop(columns="time"), hold_out="all")
    assert result.results["latency_median_s"] is None and result.results["latency_median_events"] is not None
    assert result.results["false_alarms_per_hour"] is None


def test_newcicids_reads_alike_as_zip_folder_and_day_files(tmp_path):
    with zipfile.ZipFile(real(FLOWS)) as archive:
        archive.extractall(tmp_path)
    zipped, folder = firstalarm.read(real(FLOWS)), firstalarm.read(tmp_path)
    assert_same_events(zipped, folder)
    assert len(zipped) == 56_277 and len(zipped.attacks) == 15 and len(zipped.choose_features(["time"])) == 24
    assert len(firstalarm.read(next(tmp_path.rglob("monday.csv")))) == 1_838


def test_attempted_attacks_are_benign_and_infinite_cells_replay():
    frame = timed_flows(600)
    frame.loc[frame.Label == "Fast", "Label"] = "Fast - Attempted"
    frame.loc[::50, "Flow Packets/s"] = np.inf
    result = firstalarm.run(frame, train="0.5", episode_gap="10s")
    assert result.attacks.attack.tolist() == ["Slow"] and np.isfinite(result.scores.score).all()


def test_the_gas_arff_and_csv_hold_the_same_events():
    arff = firstalarm.read(real(GAS))
    assert_same_events(arff, firstalarm.read(real("gas/IanArffDataset.csv.xz")))
    assert len(arff) == 274_628 and labels(arff).count(None) == 214_580


@pytest.mark.parametrize(
    ("name", "label", "benign", "hidden"),
    [
        ("KDDTest+.txt.xz", 41, "normal", "difficulty"),
        ("UNSW_NB15_training-set.csv.xz", "label", 0, "id"),
        ("cidds-001-externalserver.parquet", "attack_type", "benign", "attack_id"),
        ("bot_iot_data_exfiltration.csv", "attack", 0, "stime"),
        ("cse_cic_ids2018_sample.csv", "label", "Benign", "timestamp"),
    ],
)
def test_public_tables_need_no_options_and_agree_with_pandas(name, label, benign, hidden):
    path = real(f"tables/{name}")
    options = {"header": None} if "KDD" in name else {"sep": ";"} if "iot" in name else {}
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, **options)
    capture = firstalarm.read(path)
    assert len(capture) + sum(capture.inputs[0].skipped.values()) == len(frame)
    kept = frame.iloc[capture.read().record - 1 - (name.endswith(("csv", "csv.xz")))]
    assert [attack is None for attack in labels(capture)] == (kept[label] == benign).tolist()
    assert hidden not in [feature.lower() for feature in capture.layout.features]


def test_the_original_cicids_clock_is_put_right_and_latency_is_no_finer_than_it():
    for path in real("tables").glob("cicids2017_original_*.csv"):
        capture = firstalarm.read(path)
        hours = pd.to_datetime(capture.read().start).hour
        assert capture.resolution == 60 * 10**9 and 11 <= hours.min() <= hours.max() <= 20


@pytest.mark.parametrize("ending", ["parquet", "ipal", "ipal.gz"])
def test_a_converted_capture_holds_the_attacks_that_a_replay_injects(tmp_path, ending):
    capture, options = firstalarm.simulate(hours=1, attack="none"), {"inject": ["29:2", "MFCI:1"], "seed": 3}
    written = firstalarm.convert(capture, tmp_path / f"out.{ending}", **options)
    direct, read = firstalarm.run(capture, "never", **options), firstalarm.read(written.files[0])
    replayed = len(direct.scores)
    assert read.read().time[-replayed:].tolist() == direct.scores.time.astype("int64").tolist()
    assert labels(read)[-replayed:] == direct.scores.attack.replace({np.nan: None}).tolist()
    assert written.episodes.start.tolist() == sorted(direct.episodes.onset)
    assert np.nanmax(column(read, "pressure measurement")) > 1e6
    with pytest.raises(firstalarm.InputError, match="never replaced"):
        firstalarm.convert(capture, written.files[0])


def test_shuffled_flows_with_no_time_are_all_counted():
    frame = flows().drop(columns="time")
    results = firstalarm.run(frame).results
    assert results["attack_events"] == (frame.attack[1500:] != "benign").sum() > 0


def test_the_original_cicids_quirks(tmp_path):
    frame = timed_flows(30).assign(Timestamp="4/7/2017 2:05", **{"Fwd Header Length": 40})
    frame = frame.astype({"Flow Packets/s": object})
    frame.loc[:1, "Flow Packets/s"] = ["Infinity", "NaN"]
    frame = pd.concat([frame, frame["Fwd Header Length"]], axis=1).add_prefix(" ")
    capture = read_text(tmp_path, frame.to_csv(index=False) + ("," * (frame.shape[1] - 1) + "\n") * 3)
    assert len(capture) == 30 and capture.inputs[0].skipped == {"empty row": 3}
    assert set(pd.to_datetime(capture.read().start)) == {pd.Timestamp("2017-07-04 17:05")}
    assert np.isnan(column(capture, "Flow Packets/s")).sum() == 2


def test_hikari_columns_take_newcicids_names_and_units(tmp_path):
    """The columns are from its documentation, not from one of its files."""
    header = "uid,flow_duration,fwd_pkts_tot,flow_iat.avg,payload_bytes_per_second,traffic_category,Label"
    capture = read_text(
        tmp_path, f"{header}\nC1,1.5,4,500000,80,Background,0\nC2,0.25,2,250000,9,Probing,1\n"
    )
    assert labels(capture) == [None, "Probing"] and "untried" in str(capture.inputs[0].notes)
    assert column(capture, "Flow Duration").tolist() == [1_500_000, 250_000]
    assert column(capture, "Flow IAT Mean").tolist() == [500_000, 250_000]
