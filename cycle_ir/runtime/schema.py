"""Format versions of stored files, and the migrations between them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cycle_ir.errors import InputError

Contents = dict[str, Any]


class VersionedSchema(NamedTuple):
    """A type of stored file. To change its format, append a migration from the last version."""

    kind: str
    migrations: tuple[Callable[[Contents], Contents], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def upgrade(self, contents: Contents, version: object, path: object) -> Contents:
        """Migrate `contents` from `version` to the current format. Errors name `path`."""
        if not str(version).isdecimal() or int(str(version)) < 1:
            raise InputError(f"{path}: damaged {self.kind} file (it names no format version)")
        if int(str(version)) > self.version:
            raise InputError(
                f"{path}: {self.kind} format {version}, but this release reads formats up to "
                f"{self.version}; upgrade cycle-ir"
            )
        for migrate in self.migrations[int(str(version)) - 1 :]:
            contents = migrate(contents)
        return contents
