"""The versioned JSON files in a project's state directory."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json

FORMAT_VERSION = 1


class ProjectRecord(BaseModel):
    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return None if the file is absent."""
        if not path.exists():
            return None
        content = read_json(path)
        check_format_version(
            content.pop("version", None) if type(content) is dict else None, FORMAT_VERSION, path
        )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            field_name = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(
                f"the field {field_name:.60} is missing or invalid. Restore or delete the file.",
                code="invalid_project_file",
                path=path,
            ) from None

    def write(self, path: Path) -> None:
        write_json(path, {"version": FORMAT_VERSION, **self.model_dump(mode="json")})
