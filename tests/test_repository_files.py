"""What reaches the Docker build context, and the line endings of a checkout."""

import subprocess
from pathlib import PurePosixPath

import pytest
from helpers import ROOT, write

PACKAGE_DIRECTORIES = "src/afrilm", "data_prep", "train", "eval", "ds_configs"


def is_in_build_context(name):
    """Docker's rule: the last pattern that matches the path or one of its parents decides."""
    path, is_included = PurePosixPath(name), True
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if not line.startswith("#") and any(part.full_match(line.lstrip("!")) for part in (path, *path.parents[:-1])):
            is_included = line.startswith("!")
    return is_included


def test_the_build_context_has_every_source_file():
    tracked = subprocess.check_output(["git", "ls-files", *PACKAGE_DIRECTORIES, "docker/*.sh"], cwd=ROOT, text=True)
    names = [name for name in tracked.split() if not (ROOT / name).is_symlink()]
    names += ["pyproject.toml", "constraints.txt", "README.md", "LICENSE"]
    assert [name for name in names if not is_in_build_context(name)] == []
    assert not list(ROOT.glob("docker/*.dockerignore"))  # BuildKit would read it instead.


@pytest.mark.parametrize(
    "name",
    [
        ".venv/lib/torch.py",
        ".env",
        "corpus/hau.txt",
        "train/.env",
        "eval/data/test.csv",
        "train/.venv/site.py",
        "id_rsa",
    ],
)
def test_the_build_context_has_no_environment_corpus_or_secret(name):
    assert not is_in_build_context(name)


def test_a_windows_checkout_has_lf_scripts_and_unchanged_samples(tmp_path):
    files = {
        "docker/entrypoint.sh": b"a\nb\n",
        "tests/stored/lf.txt": b"a\nb\n",
        "tests/stored/crlf.csv": b"a\r\nb\r\n",
    }
    for name, content in (files | {".gitattributes": (ROOT / ".gitattributes").read_bytes()}).items():
        write(tmp_path / name, content)
    for arguments in ["init"], ["add", "."], ["checkout-index", "--all", "--prefix=checkout/"]:
        subprocess.run(["git", "-c", "core.autocrlf=true", *arguments], cwd=tmp_path, check=True, capture_output=True)
    assert {name: (tmp_path / "checkout" / name).read_bytes() for name in files} == files
