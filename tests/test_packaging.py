"""The wheel holds every tracked file of the package, and works away from the checkout."""

import re
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import ROOT, call, write

FOLDERS = ("src/afrilm", "data_prep", "train", "eval", "ds_configs")


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    tracked = subprocess.check_output(
        ["git", "ls-files", *FOLDERS, "pyproject.toml", "README.md", "LICENSE"], cwd=ROOT, text=True
    ).split()
    for name in tracked:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name, follow_symlinks=False)
    call([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, tmp_path / "source"])
    [wheel] = tmp_path.glob("*.whl")
    expected = {
        f"afrilm/{name.removeprefix('src/afrilm/')}"
        for name in tracked
        if name.startswith(FOLDERS) and not (ROOT / name).is_symlink()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("afrilm/")} == expected

    # A new environment that borrows this one's libraries. Their .pth files, and so the checkout, are not read.
    call([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    python = tmp_path / "env" / "bin" / "python"
    call([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel])
    write(next(Path(tmp_path, "env").glob("lib/*/site-packages")) / "libraries.pth", site.getsitepackages()[0])
    output = call([python.with_name("afrilm"), "demo"], cwd=tmp_path, env={"PYTHONPATH": ""}).stderr
    assert "model-written" in output
    assert not re.search(r"(?i)warning|\[transformers]", output), output
    assert "ትኩስ [ቡና] ጠጣ" in output
    assert (tmp_path / "afrilm-demo" / "sample" / "report.html").exists()
