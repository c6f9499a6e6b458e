import numpy as np
import pandas as pd
import pytest

import firstalarm
from firstalarm.replay.gas import CATEGORIES
from firstalarm.sim.conditions import Conditions
from firstalarm.sim.frames import AUTOMATIC, MANUAL, Command
from firstalarm.sim.pipe import Pipe
from support import GAS, ROOT, cli, real
from support.tables import assert_same_events, column, labels


def pressure_after(seconds, *commands):
    pipe = Pipe(Conditions(), (0, 25))
    for number, command in enumerate(commands, 1):
        pipe.obey(Command()._replace(**command))
        pipe.advance(number * seconds)
    return pipe


PUMPING = {"system_mode": MANUAL, "pump": 1, "solenoid": 0}


def test_the_pump_raises_the_pressure_and_the_solenoid_vents_it():
    pumped = pressure_after(60, PUMPING)
    assert pumped.pressure > 25 and 20 < pumped.crossings[0] < 45
    assert pressure_after(60, PUMPING, {"system_mode": MANUAL, "pump": 0, "solenoid": 1}).pressure < 1
    assert pressure_after(60, PUMPING, {"system_mode": 0}).pressure > 25


@pytest.mark.parametrize("scheme", [0, 1])
@pytest.mark.parametrize("setpoint", [5, 12, 20])
def test_the_controller_holds_the_setpoint(setpoint, scheme):
    pipe = pressure_after(200, {"system_mode": AUTOMATIC, "setpoint": setpoint, "control_scheme": scheme})
    readings = [pipe.advance(200 + second) or pipe.pressure for second in range(1, 200)]
    assert np.mean(readings) == pytest.approx(setpoint, rel=0.3)


def test_a_day_has_every_attack_and_one_seed_gives_one_day():
    first, again, other = (firstalarm.simulate(hours=6, seed=seed) for seed in (1, 1, 2))
    assert_same_events(first, again)
    assert {*map(str, range(1, 36)), "slow-ramp", "replayed-readings", "on-grid"} < set(labels(first))
    assert labels(first) != labels(other)


@pytest.mark.parametrize("ending", ["parquet", "pcap"])
def test_a_written_capture_reads_back_with_its_labels(tmp_path, ending):
    path = tmp_path / f"plant.{ending}"
    assert cli("simulate", "--hours", 1, "--seed", 5, "--out", path).returncode == 0
    options = {"register_map": "gas", "labels": next(tmp_path.glob("*.csv"))} if ending == "pcap" else {}
    made, read = firstalarm.simulate(hours=1, seed=5), firstalarm.read(path, **options)
    assert labels(read) == labels(made)
    np.testing.assert_array_equal(column(read, "pressure measurement"), column(made, "pressure measurement"))


def test_benign_readings_lie_on_the_real_sensors_grid():
    def readings(capture):
        values = column(capture, "pressure measurement")
        return values[pd.isna(labels(capture)) & (values < 20)]

    simulated = readings(firstalarm.simulate(hours=3, attack="none"))
    assert np.isin(simulated, readings(firstalarm.read(real(GAS)))).mean() > 0.99


def scenario(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    return tmp_path / "s.toml"


def test_harm_is_timed_against_the_alarm(tmp_path):
    text = (
        'hours = 3\noperator = "automatic"\ntrain = "2h"\n[[attack]]\nname = 16\nat = "150m"\nduration = "2m"'
    )
    seeing, blind = (firstalarm.run(scenario(tmp_path, text), name) for name in ("profile", "never"))
    [harm] = pd.read_csv(seeing.folder / "harm.csv").to_dict("records")
    assert 5 < harm["time_to_harm_s"] < 60
    assert harm["margin_s"] == pytest.approx(harm["time_to_harm_s"] - seeing.episodes.latency_s[0], abs=0.01)
    assert [run.results["harm"]["in_time"] for run in (seeing, blind)] == [1, 0]


def test_forged_readings_act_in_closed_loop():
    harm = firstalarm.run(ROOT / "captures/scenario.toml", "never").results["harm"]["attacks"]
    assert next(row for row in harm if row["attack"] == "slow-ramp")["harmful"] > 0


def test_drift_changes_the_plant_and_is_benign(tmp_path):
    path = scenario(tmp_path, 'hours = 2\n[[drift]]\nwhat = "poll period"\nto = 2\nat = "1h"')
    capture = firstalarm.read(path)
    early = capture.position(capture.time_at(0) + 3600 * 10**9)
    assert early / (len(capture) - early) == pytest.approx(2, rel=0.15) and set(labels(capture)) == {None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("huors = 2", "Did you mean 'hours'"),
        ('[[attack]]\nname = "MPCY"', "Did you mean 'MPCI'"),
        ('hours = 1\n[[attack]]\nname = 1\nat = "2h"', "starts after"),
        ("hours = 1e9", "at most 8,784"),
        ("hours = ", "not TOML"),
    ],
)
def test_a_bad_scenario_is_named(tmp_path, text, cause):
    with pytest.raises(firstalarm.InputError, match=f"s.toml: .*{cause}"):
        firstalarm.read(scenario(tmp_path, text))


def test_a_sweep_finds_the_strongest_attack_that_is_missed():
    class HighSetpoint:
        def score_one(self, x):
            return x.get("setpoint", 0)

    table = firstalarm.sweep("setpoint-ramp", HighSetpoint, strengths=[0.01, 0.1, 5], runs=3, threshold=25)
    assert table.detected.tolist() == [0, 0, 3] and table.strongest_missed.tolist() == [False, True, False]


def test_the_demo_injects_each_category_and_says_that_it_is_simulated(tmp_path):
    done = cli("demo", "--out", tmp_path / "demo")
    attacks = firstalarm.load(tmp_path / "demo").attacks
    assert (
        "simulated" in done.stdout
        and attacks.injected.all()
        and sorted(attacks.category) == sorted(CATEGORIES)
    )
