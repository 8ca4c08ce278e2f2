"""The tasks. Each is one file, and one entry in `TASKS`. None imports torch or numpy until it is needed."""

from afrilm.core.errors import UserError
from afrilm.eval.tasks.base import Task
from afrilm.eval.tasks.classify import Classify
from afrilm.eval.tasks.multilabel import MultiLabel
from afrilm.eval.tasks.ner import Ner
from afrilm.eval.tasks.parse import Parse
from afrilm.eval.tasks.pos import Pos

TASKS: dict[str, Task] = {task.name: task for task in (Ner(), Classify(), MultiLabel(), Pos(), Parse())}


def named(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"there is no task {name!r}; the tasks are {', '.join(TASKS)}")
    return TASKS[name]
