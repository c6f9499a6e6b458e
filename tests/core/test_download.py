import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import firstalarm
from firstalarm.api import download
from firstalarm.cli import main

CONTENT = b"time,attack,x\n1,,2\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder behind a web server on loopback, which stands in for the gas data set's two addresses."""
    (site := tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in ("gone", "data"))
    gas = replace(download.DATA_SETS["gas"], urls=urls, sha256=hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(download, "DATA_SETS", {"gas": gas})
    monkeypatch.setenv("FIRSTALARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site
    server.shutdown()
    server.server_close()


def test_fetch_downloads_once_and_cites(served, tmp_path, capsys):
    (served / "data").write_bytes(CONTENT)
    with pytest.raises(SystemExit) as stop:
        main(["fetch", "gas"])
    out, err = capsys.readouterr()
    assert stop.value.code == 0
    assert out.strip() == str(tmp_path / "cache" / "IanArffDataset.arff")
    assert "cite Morris" in err
    (served / "data").unlink()
    assert firstalarm.fetch("GAS").read_bytes() == CONTENT


def test_wrong_checksum_keeps_nothing(served, tmp_path):
    (served / "data").write_bytes(CONTENT[:-1])
    with pytest.raises(firstalarm.InputError, match="SHA256"):
        firstalarm.fetch("gas")
    assert not list((tmp_path / "cache").iterdir())


def test_another_file_of_that_name_is_not_replaced(served, tmp_path):
    (served / "data").write_bytes(CONTENT)
    (own := tmp_path / "IanArffDataset.arff").write_text("my edits")
    with pytest.raises(firstalarm.InputError, match="Move it away"):
        firstalarm.fetch("gas", cache=tmp_path)
    assert own.read_text() == "my edits"
