"""What another process needs in order to know an op as this one does: as steps to take, and as lines of a script."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dynops._core import _tf
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example
from dynops._oplib.scripts.script import Script
from dynops._tools import user_modules
from dynops._tools.libraries import loading

os_: Any = source.Imported("os", "import os", "os")
_importlib: Any = source.Imported("importlib", "import importlib", "importlib")


class Setting(NamedTuple):
    libraries: Sequence[loading.LoadedLibrary] = ()
    modules: Sequence[str] = ()  # that the user has named
    folders: Sequence[str] = ()  # that hold those, and the modules of examples' functions
    path: Sequence[str] = ()  # with which this process has imported them
    working_folder: str = "."

    @classmethod
    def here(cls, modules: Sequence[str], examples: Iterable[Example]) -> "Setting":
        of_examples = sorted({name for example in examples for name in source.modules(example.script().items)})
        folders = dict.fromkeys(filter(None, map(_own_folder, [*modules, *of_examples])))
        return cls(loading.loaded(), modules, [*folders], [*map(os.path.abspath, sys.path)], os.getcwd())

    def enter(self) -> None:
        """In a child. The user's modules are imported as they were in the parent, and only they see its whole path."""
        own_path, own_folder = [*sys.path], os.getcwd()
        for library in self.libraries:
            _tf.load_library(str(library.file))
        os.chdir(self.working_folder)
        sys.path[:] = self.path or own_path
        user_modules.import_modules(self.modules)
        sys.path[:] = [*own_path, *(folder for folder in sys.path if folder not in self.path), *self.folders]
        os.chdir(own_folder)

    def script(self, items: Iterable[Any], before: Iterable[Any] = ()) -> Script:
        """The items, after the lines that load the libraries and import the modules."""
        lines = [*before]
        for library in self.libraries:
            flags = {"flags": library.flags} if library.flags else {}
            lines += [os_.chdir(library.folder)] if flags else []
            lines.append(source.dynops.load(*map(str, library.paths), **flags))
        return Script([*lines, *map(_importlib.import_module, self.modules), *items], path=self.folders)


def _own_folder(module: str) -> str | None:
    """The folder from which a module was imported, unless a new interpreter would look there anyway."""
    top = sys.modules.get(module.partition(".")[0])
    places = getattr(top, "__path__", None) or [getattr(top, "__file__", None)]
    if (place := next(iter(places))) is None or module.partition(".")[0] in ("dynops", "tensorflow", "numpy"):
        return None
    folder = Path(place).absolute().parent
    installed = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
    return None if folder in installed else str(folder)
