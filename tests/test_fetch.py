"""Downloads, from a server on loopback."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml
from helpers import afrilm, contents, write

from afrilm.app import fetch as downloads
from afrilm.core.errors import UserError

FILES = {"hau/train.txt": b"Kano B-LOC\n", "hau/test.txt": b"Musa B-PER\n"}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    host = f"http://127.0.0.1:{server.server_port}"
    entry = {"credit": "made up", "licence": "CC0", "url": f"{host}/commit", "folders": {"hau": "hausa"}}
    entry["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(
        downloads, "CATALOGUE", write(tmp_path / "catalogue.yaml", yaml.safe_dump({"names": entry}, sort_keys=False))
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, content in FILES.items():
        write(tmp_path / "served" / "commit" / name.replace("hau", "hausa"), content)
    yield lambda name="names": afrilm("fetch", name, "--out", tmp_path / "out")
    server.shutdown()
    server.server_close()


def test_it_downloads_once_and_prints_the_licence(fetch, tmp_path, capsys):
    fetch()
    assert {str(path): content for path, content in contents(tmp_path / "out").items()} == {
        f"names/{name}": content for name, content in FILES.items()
    }
    fetch()
    printed = capsys.readouterr().err
    assert (printed.count("Licence: CC0"), printed.count("GET /")) == (2, 2)
    write(tmp_path / "out" / "names" / "hau" / "test.txt", "my corrections")
    with pytest.raises(UserError, match=r"test\.txt is missing or changed"):
        fetch()
    with pytest.raises(UserError, match="choose one of names"):
        fetch("other")


@pytest.mark.parametrize("message", ["checksum differs", "404"])
def test_a_failed_download_leaves_no_data_set_and_goes_on(message, fetch, tmp_path, capsys):
    served = write(tmp_path / "served" / "commit" / "hausa" / "test.txt", "something else")
    if message == "404":
        served.unlink()
    with pytest.raises(UserError, match=message):
        fetch()
    assert not (tmp_path / "out" / "names").exists()
    write(served, FILES["hau/test.txt"])
    fetch()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["names"]
    assert capsys.readouterr().err.count("GET /commit/hausa/train.txt") == 1


def test_every_benchmark_is_pinned():
    catalogue = downloads.read_catalogue()
    corpus = catalogue.pop("afriberta-corpus")
    assert corpus.address("orm/train.zip", "http://mirror/") == (
        "http://mirror/datasets/castorini/afriberta-corpus/resolve/main/afaanoromoo/train.zip"
    )
    assert catalogue["nchlt-ner"].address("afr.txt").endswith("1e3a9137c42fabdc825d96644e5459c657cb41a1/Data/Train.txt")
    for entry in catalogue.values():
        assert len(entry.url.split("/")[5]) == 40
        assert {len(checksum) for checksum in entry.files.values()} == {64}
