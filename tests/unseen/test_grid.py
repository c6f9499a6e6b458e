import errno
import json
import math
import os
import subprocess
import sys
from functools import partial

import numpy as np
import psutil
import pytest

from firstalarm import InputError
from firstalarm.studies.grid import Cell, GridOptions, Study, read_study
from firstalarm.studies.grid import study as study_module
from support import ROOT
from support.unseen import crashes, fails, logged, started, times_shared, wait_until

HERE = GridOptions(jobs=1)
SCRIPT = """
import sys
from functools import partial
from firstalarm.studies.grid import Cell, GridOptions, Study
from support.unseen import logged

out, log, jobs = sys.argv[1:]
with Study(out, "test", lambda phase, *_: print(phase, flush=True)) as study:
    cells = [Cell(str(n), n, partial(logged, log, n)) for n in range(4)]
    values = study.run(cells, options=GridOptions(jobs=int(jobs)))
    with study.publish({"results": values}) as draft:
        (draft / "values.txt").write_text(str(values))
"""


def launched(tmp_path, jobs=1):
    words = [sys.executable, "-c", SCRIPT, tmp_path / "out", tmp_path / "log", str(jobs)]
    return subprocess.Popen(words, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True)


def finished(out, cells, options=HERE, settings=None):
    with Study(out, "test") as study:
        values = study.run(cells, lambda: 10, options)
        with study.publish({"settings": settings, "results": values}) as draft:
            (draft / "values.txt").write_text(str(values))
    return study


def squares(tmp_path, numbers):
    return [Cell(f"cell {n}", n, partial(logged, tmp_path / "log", n)) for n in numbers]


def test_only_cells_with_new_keys_run_and_equal_keys_run_once(tmp_path):
    finished(tmp_path / "out", squares(tmp_path, [1, 3, 1]))
    study = finished(tmp_path / "out", squares(tmp_path, [3, 4]))
    assert [number for number, _ in started(tmp_path / "log")] == [1, 3, 4]
    assert read_study(study.folder)["results"] == [9, 16]
    assert study.document["cells"] == {"finished": 2, "ran": 1, "failed": []}


def test_a_finished_study_makes_nothing_that_cells_share(tmp_path):
    finished(tmp_path / "out", squares(tmp_path, [1]))
    with Study(tmp_path / "out", "test") as study:
        assert study.run(squares(tmp_path, [1]), pytest.fail) == [1]


def test_a_change_to_firstalarm_reruns_all_but_self_contained_cells(monkeypatch):
    def keys():
        return [Cell("", 1, fails, self_contained).key for self_contained in (False, True)]

    before = keys()
    monkeypatch.setattr("firstalarm.studies.grid.cells.product_digest", lambda: "edited")
    assert [old == new for old, new in zip(before, keys(), strict=True)] == [False, True]


def test_a_fresh_value_equals_the_kept_one(tmp_path):
    cells = [Cell("", 0, lambda _: {"latency": np.array([0.1, math.inf]), 7: (np.int64(1),)})]
    for _ in range(2):
        with Study(tmp_path / "out", "test") as study:
            assert study.run(cells) == [{"latency": [0.1, math.inf], "7": [1]}]


def test_a_damaged_cell_runs_again(tmp_path):
    [cell] = squares(tmp_path, [5])
    finished(tmp_path / "out", [cell])
    kept = tmp_path / "out" / "cells" / f"{cell.key}.json"
    kept.write_bytes(kept.read_bytes()[:-3])
    assert finished(tmp_path / "out", [cell]).document["results"] == [25]
    assert len(started(tmp_path / "log")) == 2


def test_earlier_results_and_the_users_own_files_survive_other_settings(tmp_path):
    out = tmp_path / "out"
    for numbers in ([1], [1], [3]):
        finished(out, squares(tmp_path, numbers))
        (out / "my-notes.txt").write_text("mine")
    assert [path.read_text() for path in out.glob("earlier/*/values.txt")] == ["[1]"]
    assert read_study(out / "earlier" / "1")["results"] == [1]
    assert (out / "values.txt").read_text() == "[9]"


def test_neither_a_failure_nor_a_crash_in_a_worker_loses_the_other_cells(tmp_path):
    cells = [Cell(f"cell {n}", n, partial(times_shared, n)) for n in range(4)]
    cells[1:1] = [Cell("raises", "a", fails), Cell("crashes", "b", crashes)]
    study = finished(tmp_path / "out", cells, GridOptions(jobs=2))
    values = study.document["results"]
    assert [value and value["product"] for value in values] == [0, None, None, 10, 20, 30]
    assert os.getpid() not in {value["process"] for value in values if value}
    assert [(f["cell"], f["error"][:19]) for f in study.failed] == [
        ("crashes", "its worker process "),
        ("raises", "ValueError: planted"),
    ]
    assert not read_study(study.folder)["complete"]
    with pytest.raises(InputError, match=r"2 of 6 cells failed\. The other 4 are kept"):
        study.raise_failures()
    mended = [Cell(cell.name, cell.depends, partial(times_shared, 0)) for cell in cells]
    assert finished(tmp_path / "out", mended).document["cells"] == {"finished": 6, "ran": 2, "failed": []}


def test_a_study_whose_every_cell_fails_says_why_and_publishes_nothing(tmp_path):
    with pytest.raises(InputError, match="only: ValueError: planted"):
        finished(tmp_path / "out", [Cell("only", 0, fails)])
    with pytest.raises(InputError, match="has not finished"):
        read_study(tmp_path / "out")


def test_a_killed_study_leaves_no_worker_and_resumes(tmp_path):
    (tmp_path / "hold").touch()
    with launched(tmp_path, jobs=2) as process:
        wait_until(lambda: len(list(tmp_path.glob("out/cells/[0-9a-f]*.json"))) == 3)
        wait_until(lambda: len(started(tmp_path / "log")) == 4)
        workers = [psutil.Process(pid) for pid in {pid for _, pid in started(tmp_path / "log")}]
        process.kill()

    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, workers)))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["cells"]
    (tmp_path / "hold").unlink()
    with launched(tmp_path) as process:
        assert "running 1 of 4 cells" in process.communicate()[0]
    assert read_study(tmp_path / "out")["results"] == [0, 1, 4, 9]


def test_a_second_process_waits_for_the_first_and_repeats_nothing(tmp_path):
    (tmp_path / "hold").touch()
    with launched(tmp_path) as first, launched(tmp_path) as second:
        assert sorted(process.stdout.readline()[:7] for process in (first, second)) == ["running", "waiting"]
        (tmp_path / "hold").unlink()
        assert [process.communicate() and process.returncode for process in (first, second)] == [0, 0]
    assert [number for number, _ in started(tmp_path / "log")] == [0, 1, 2, 3]
    assert (tmp_path / "out" / "values.txt").read_text() == "[0, 1, 4, 9]"


@pytest.mark.parametrize("writes_that_fit", range(5))
def test_a_full_disk_leaves_the_earlier_results_whole(tmp_path, monkeypatch, writes_that_fit):
    out, allowed = tmp_path / "out", iter(range(writes_that_fit))
    finished(out, squares(tmp_path, [1]))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os, "fsync", fsync)
        finished(out, squares(tmp_path, [1, 3]))
    assert (read_study(out)["results"], (out / "values.txt").read_text()) == ([1], "[1]")
    assert not list(out.rglob("*unfinished*"))
    assert finished(out, squares(tmp_path, [1, 3])).document["results"] == [1, 9]


def test_a_folder_that_is_not_this_studys_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    for taken in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(InputError, match="is not a study to resume"):
            Study(taken, "test")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    finished(tmp_path / "out", squares(tmp_path, [1]))
    with pytest.raises(InputError, match="belongs to `study test`"):
        Study(tmp_path / "out", "unseen")


def test_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    cell = Cell("", ["fixed"], fails, self_contained=True)
    key = "99c8502d20f070048f2afe4ee7c6fa36"
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells" / "owner.json").write_text('{"format": 1, "study": "test"}')
    (tmp_path / "cells" / f"{key}.json").write_text(json.dumps({"key": key, "value": 42}))
    old = {"format": 1, "study": "test", "key": "k", "outputs": [], "results": [42]}
    (tmp_path / "study.json").write_text(json.dumps(old))
    assert read_study(tmp_path)["results"] == finished(tmp_path, [cell]).document["results"] == [42]
    (tmp_path / "cells" / "owner.json").write_text('{"format": 99, "study": "test"}')
    with pytest.raises(InputError, match="format 99, from a newer firstalarm"):
        Study(tmp_path, "test")


def test_progress_says_how_long_is_left(tmp_path, monkeypatch):
    now, said = [0], []
    monkeypatch.setattr(study_module, "monotonic", lambda: now[0])

    def takes_a_minute(_):
        now[0] += 60
        return 1

    with Study(None, "test", lambda *words: said.append(words)) as study:
        study.run([Cell("", n, takes_a_minute) for n in range(21)], options=HERE)
    assert said[:2] == [("running 21 of 21 cells", 0, 21), ("1 of 21 cells done, about 20 min left", 1, 21)]


@pytest.mark.parametrize(
    ("options", "message"), [({"jobs": 0}, "not between 1"), ({"jobs": 2, "scheduler": "x"}, "not both")]
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        GridOptions(**options)
