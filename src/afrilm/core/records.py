"""The typed JSON records that afrilm stores."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from afrilm.core import migrations
from afrilm.core.errors import UserError
from afrilm.core.outputs import read_versioned, write_json

STORED = "stored"  # The context of validation when values come from a record, and not from the user.


class Record(BaseModel):
    """A stored record, or a part of one."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())


class VersionedRecord(Record):
    """A JSON file with a `format` number. In memory it is always of the newest format."""

    KIND: ClassVar[str]  # Its module in `migrations`, once it has had more than one format.
    FORMAT: ClassVar[int] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = read_versioned(path, cls.FORMAT)
        try:
            return cls.model_validate(migrations.upgrade(cls.KIND, stored, path, cls.FORMAT), context=STORED)
        except ValueError, KeyError, TypeError:
            raise UserError(f"{path}: damaged, or not written by afrilm") from None

    def as_json(self) -> dict[str, Any]:
        return {"format": self.FORMAT, **self.model_dump(mode="json")}

    def write(self, path: Path) -> None:
        write_json(path, self.as_json())
