"""Where cells run changes no result."""

import os
import signal
import socket

import pandas as pd
import pytest

import firstalarm
from firstalarm import InputError
from firstalarm.studies.grid import workers
from support.unseen import made_up

DETECTOR = """
import os, pathlib, time
import numpy as np
from firstalarm import Detector

class Mine(Detector):
    '''Its scores depend on the seed and on what it was trained on. One fit stalls, if a file asks.'''
    supervised = True

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def fit(self, training):
        self.weights = sum(events.values[attack].sum(axis=0) for events, attack in training)
        here = pathlib.Path(__file__).parent
        try:
            (here / "stall").rename(here / f"stalled-{os.getpid()}")
        except FileNotFoundError:
            return
        time.sleep(200)

    def observe(self, events):
        return events.values + self.generator.normal(0, 3, events.values.shape)

    def score(self, rows):
        return rows @ self.weights
"""


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "mine.py").write_text(DETECTOR)

    def run(**options):
        result = firstalarm.study_unseen(
            made_up(), f"{tmp_path / 'mine.py'}:Mine", split="both", folds=2, budget="5%", **options
        )
        assert not result.failed
        assert result.matrix.recall_mean.nunique() > 10
        return result.matrix

    return run


def test_two_workers_give_the_same_as_one(matrix):
    pd.testing.assert_frame_equal(matrix(jobs=2), matrix(jobs=1), check_exact=True)


def test_so_does_a_dask_cluster_that_loses_a_worker(matrix, tmp_path):
    distributed = pytest.importorskip("distributed")
    alone, killed = matrix(jobs=1), []

    def kill_the_stalled_worker(*_):
        for marker in tmp_path.glob("stalled-*"):
            killed.append(int(marker.name.removeprefix("stalled-")))
            os.kill(killed[-1], signal.SIGKILL)
            marker.unlink()

    (tmp_path / "stall").touch()
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        spread = matrix(scheduler=cluster.scheduler_address, progress=kill_the_stalled_worker)
        assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("firstalarm")]
    assert len(killed) == 1
    pd.testing.assert_frame_equal(spread, alone, check_exact=True)


def test_an_address_with_no_scheduler_is_bad_input(matrix, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            matrix(scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
