"""The notebook's cells, on a CPU. They are given this environment, since making their own needs the network."""

import ast
import json
import os
import shlex
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from helpers import ROOT, losses, write
from stored_samples import SETTINGS, STORED

from afrilm.core.hardware import InstalledGpu

CELLS = {
    cell["id"]: "".join(cell["source"])
    for cell in json.loads((ROOT / "notebooks" / "afrilm.ipynb").read_bytes())["cells"]
    if cell["cell_type"] == "code"
}


def run_cells(folder, until=None, **settings):
    """As a kernel of Python 3.10 would. Returns the variables, with the value of the last expression in `_`."""
    write(folder / "environment" / ".installed", "")
    (folder / "environment" / "bin").symlink_to(Path(sys.executable).parent)
    variables = {}
    for name, source in CELLS.items():
        if name == until:
            break
        cell = ast.parse(source, feature_version=(3, 10))
        last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(cell, name, "exec"), variables)
        variables["_"] = eval(ast.unparse(last), variables)
        if name == "settings":
            assert settings.keys() <= variables.keys()
            variables |= {"WORK": folder / "My Drive", "ENVIRONMENT": folder / "environment", **settings}
    return variables


def test_after_a_disconnection_it_resumes_and_shows_the_report(tmp_path, capsys, monkeypatch):
    work = shutil.copytree(STORED / "1", tmp_path / "My Drive", ignore=shutil.ignore_patterns("model", "scores"))
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "host" / "torch.py", "raise ImportError").parent))
    monkeypatch.setenv("FORCE_COLOR", "1")  # As ipykernel does.
    options = shlex.join(f"--{name}={value}" for name, value in SETTINGS.items())
    shown = run_cells(tmp_path, FETCH=[], CORPUS="corpus", BENCHMARKS=["names"], OPTIONS=options)["_"]
    printed = capsys.readouterr().out
    assert "Resuming from step 2" in printed
    assert "\x1b" not in printed
    assert losses(work / "out" / "run") == pytest.approx(losses(STORED / "1" / "out" / "run"), abs=1e-4)
    assert (work / "out" / "scores" / "results.json").is_file()
    frames, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: frames.append(dict(attributes)["srcdoc"])
    parser.feed(shown._repr_html_())
    assert frames == [(work / "out" / "report.html").read_text()]


def test_an_interrupted_command_has_time_to_save_and_a_failed_one_stops_the_notebook(tmp_path, capsys):
    call = run_cells(tmp_path, until="run")["call"]
    script = "trap 'sleep 0.3; echo saved; exit' INT; sleep 0.2; kill -INT $PPID; while :; do sleep 0.05; done"
    with pytest.raises(KeyboardInterrupt):
        call("bash", "-c", script)
    assert capsys.readouterr().out.endswith("saved\n")
    with pytest.raises(SystemExit, match="exit status 3"):
        call("bash", "-c", "exit 3")


@pytest.mark.parametrize(("capability", "driver"), [(7.5, 550), (7.5, 580), (7.0, 580), (6.0, 560), (8.9, 595)])
def test_it_picks_the_build_of_torch_that_afrilm_would_advise(capability, driver, tmp_path, monkeypatch):
    write(tmp_path / "nvidia-smi", f"#!/bin/sh\necho '{driver}.54.15, {capability}'\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    advice = InstalledGpu("GPU", capability, driver).remedy
    assert run_cells(tmp_path, until="run")["needs_cuda_12"]() == ("cu126" in advice)


def test_the_notebook_the_image_and_the_advice_name_one_cuda_12_build():
    advice = InstalledGpu("V100", 7.0, 550).remedy
    for text in CELLS["install"], (ROOT / "docker" / "install-torch.sh").read_text(), advice:
        assert "torch==2.14.*" in text
        assert "cu126" in text
