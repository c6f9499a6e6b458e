import json
import shutil
import socket
import subprocess

import jsonschema
import pymongo
import pytest
from pyld import jsonld
from scipy.stats import friedmanchisquare

import firstalarm
from firstalarm.studies.store.document import schema
from support import ROOT, cli
from support.browser import browser, overflow, unfold, visit  # noqa: F401
from support.core import flows, plant

PAIR = ["sklearn.tree:DecisionTreeClassifier", "profile"]
PASSWORD = "open-sesame-7"


def compare(captures, **options):
    return firstalarm.study_compare(captures, PAIR, explained=4, coalitions=16, jobs=1, **options)


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("captures") / f"plant{seed}.csv" for seed in range(2)]
    for seed, path in enumerate(paths):
        plant(seed, polls=400, attacks=25).to_csv(path, index=False)
    return paths


@pytest.fixture(scope="module")
def study(captures, tmp_path_factory):
    return compare(captures, params={"1:max_depth": 3}, out=tmp_path_factory.mktemp("runs") / "compare")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A real mongod on loopback, with a password."""
    if not shutil.which("mongod"):
        pytest.skip("mongod is not on PATH; .ci/mongod installs it from conda-forge")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--auth --bind_ip 127.0.0.1 --port {port} --nounixsocket --dbpath".split()
    with subprocess.Popen(
        ["mongod", *options, tmp_path_factory.mktemp("db")], stdout=subprocess.DEVNULL
    ) as server:
        try:
            with pymongo.MongoClient("127.0.0.1", port) as client:
                client.admin.command("createUser", "ids", pwd=PASSWORD, roles=["root"])
            yield f"mongodb://ids:{PASSWORD}@127.0.0.1:{port}/studies?authSource=admin"
        finally:
            server.kill()


def test_the_document_meets_its_schema_and_expands_offline(study):
    def offline(url, options):
        pytest.fail(f"{url} was asked for")

    document = json.loads((study.folder / "study.jsonld").read_text())
    jsonschema.validate(document, schema())
    [expanded] = jsonld.expand(document, {"documentLoader": offline})
    first, _ = expanded["https://schema.org/isBasedOn"][0]["@list"]
    assert first["https://schema.org/sha256"] == [{"@value": study.document["inputs"][0]["sha256"]}]
    assert '"max_depth": 3' in json.dumps(document["detectors"][0]["hyperparameters"])
    assert document["environment"]["ram_bytes"] > 2**28


def test_two_data_sets_are_too_few_for_a_p_value_and_the_page_says_so(study, visit):  # noqa: F811
    assert len(study.figures) == 4 and study.statistics.wilcoxon_p.isna().all()
    page = visit(study.folder / "report.html", width=400)
    unfold(page)
    assert "too few" in page.inner_text("body") and overflow(page) <= 0


def test_a_study_and_a_run_repeat_and_a_changed_figure_is_named(study, captures, tmp_path):
    assert firstalarm.rerun(study.folder).matches
    run = firstalarm.run(captures[0], inject="high:1", seed=3, out=tmp_path / "run")
    assert firstalarm.rerun(run.folder).matches
    assert firstalarm.rerun(firstalarm.rescore(run, budget="5%", out=tmp_path / "rescored").folder).matches
    run.results["attacks"][0]["recall"] = 0.123
    (run.folder / "run.json").write_text(json.dumps(run.run))
    done = cli("rerun", run.folder)
    assert done.returncode == 1 and "results.attacks[0].recall: was 0.123" in done.stdout


def test_a_moved_capture_is_taken_only_if_it_is_the_same(captures, tmp_path):
    run = firstalarm.run(shutil.copy(captures[0], tmp_path / "gone.csv"))
    (tmp_path / "gone.csv").unlink()
    with pytest.raises(firstalarm.InputError, match="--capture"):
        firstalarm.rerun(run.folder)
    with pytest.raises(firstalarm.InputError, match="SHA-256 differs"):
        firstalarm.rerun(run.folder, captures=captures[1])
    assert firstalarm.rerun(run.folder, captures=captures[0]).matches


@pytest.mark.parametrize(
    "settings",
    [
        {"detector": "exec:touch mark"},
        {"detector": "os:system", "params": {"command": "touch mark"}},
        {"detector": "any", "params": {"members": [{"detector": "exec:touch mark"}]}},
    ],
)
def test_stored_settings_run_no_code_unasked(captures, tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    run = firstalarm.run(captures[0], out="run")
    (run.folder / "run.json").write_text(json.dumps(run.run | {"settings": run.run["settings"] | settings}))
    for repeat in (lambda: firstalarm.rerun("run"), lambda: firstalarm.explain("run", 1)):
        with pytest.raises(firstalarm.InputError, match="--trust"):
            repeat()
    assert not (tmp_path / "mark").exists()


def test_runs_are_listed_and_filtered(study, tmp_path):
    shutil.copytree(study.folder, tmp_path / "a/study")
    firstalarm.run(flows(), "random", out=tmp_path / "run")
    assert firstalarm.runs(tmp_path).kind.tolist() == ["compare", "replay"]
    assert firstalarm.runs(tmp_path, detector="TREE", capture="plant1").place.tolist() == [
        f"{tmp_path}/a/study"
    ]
    assert firstalarm.runs(tmp_path, kind="unseen").empty
    (tmp_path / "run/run.json").write_text("{")
    done = cli("runs", tmp_path)
    assert "a/study" in done.stdout and "damaged" in done.stderr


def test_mongodb_keeps_the_same_document_and_nothing_keeps_the_password(captures, store, tmp_path):
    study = compare(captures, store=store, out=tmp_path / "study")
    document = json.loads((study.folder / "study.jsonld").read_text())
    with pymongo.MongoClient(store) as client:
        assert client.studies.studies.find_one({}, {"_id": False}) == document
        with pytest.raises(pymongo.errors.WriteError):
            client.studies.studies.insert_one({"study": "compare"})
    assert not any(PASSWORD.encode() in file.read_bytes() for file in study.folder.rglob("*.*"))
    assert firstalarm.runs(store=store).place.tolist() == [document["@id"]]
    assert firstalarm.rerun(document["@id"], store=store).matches


def test_a_wrong_password_costs_no_work_and_is_not_shown(captures, store, tmp_path):
    with pytest.raises(firstalarm.InputError, match="MongoDB refused") as refusal:
        compare(captures, store=store.replace("-7", "-8"), out=tmp_path / "study")
    assert "sesame" not in str(refusal.value) and not (tmp_path / "study").exists()


def test_a_study_folder_of_format_1_opens_whole(tmp_path):
    copy = shutil.copytree(ROOT / "tests/fixtures/study-format-1", tmp_path / "study")
    [row] = firstalarm.runs(tmp_path).to_dict("records")
    assert (row["kind"], row["detectors"], row["problem"]) == ("unseen", "profile", None)
    jsonschema.validate(json.loads((copy / "study.jsonld").read_text()), schema())
    recall = (copy / "recall.csv").read_bytes()
    firstalarm.study_unseen(plant(attacks=30), folds=2, jobs=1, out=copy)
    assert (copy / "earlier/1/recall.csv").read_bytes() == recall


def test_three_detectors_over_six_data_sets_get_friedmans_test():
    captures = [plant(seed, polls=900, attacks=30) for seed in range(6)]
    detectors = ["sklearn.linear_model:LogisticRegression", "never", "random"]
    study = firstalarm.study_compare(captures, detectors, scale="standard", pca=3, explained=0, jobs=1)
    auc = study.statistics.query("measure == 'roc_auc'")
    table = study.figures.pivot(index="dataset", columns="contender", values="roc_auc")
    assert auc.friedman_p.tolist() == pytest.approx(
        [friedmanchisquare(*table.to_numpy().T).pvalue] * 3, abs=0.05
    )
    assert auc.difference.iloc[0] == pytest.approx((table.LogisticRegression - table.never).mean())
    # With Holm's correction for three pairs, six data sets cannot reach 0.05.
    assert auc.wilcoxon_p.isna().all() and auc.why_not.str.contains("at least 7").all()
    stored = json.loads((study.folder / "study.jsonld").read_text())
    assert stored["preprocessing"] == {"scale": "standard", "one_hot": False, "pca": 3}
