"""Adding a task takes one new file, and one line in the registry."""

import pytest
from evaluating import saved
from helpers import write
from toy_task import Rating

import afrilm as api
from afrilm.core.errors import UserError
from afrilm.eval import tasks


def test_a_new_task_needs_only_its_entry_in_the_registry(trained, tmp_path, monkeypatch):
    for split, count in {"train": 24, "dev": 2, "test": 3}.items():
        write(tmp_path / "stars" / f"{split}.csv", "text,label\n" + "chai,1\nkitabu,2\n" * count)
    with pytest.raises(UserError, match="no task 'rating'"):
        api.evaluate(trained / "model", tmp_path / "stars", tmp_path / "out", task="rating")
    monkeypatch.setitem(tasks.TASKS, "rating", Rating())
    api.evaluate(trained / "model", tmp_path / "stars", tmp_path / "out", task="rating", seeds=1)
    assert "| stars | rating exact | 100.0 (1)" in (tmp_path / "out" / "results.md").read_text()
    assert "rating exact" in api.report(tmp_path / "out").read_text()
    labelled = api.predict(saved(tmp_path / "out", "rating") / "model", write(tmp_path / "new.txt", "kitabu\n"))
    assert labelled.split() == ["kitabu", "2"]
