"""Compiles the modules that every span passes through. Where that fails, they install as plain Python."""

import shutil
import sys
import tomllib
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

TOOLS = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]
UNCOMPILED = "pickwatch installs uncompiled, and so slower"


class AllOrNothing(build_ext):
    def run(self) -> None:
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"{UNCOMPILED}: {error}")
            for built in self.get_outputs():
                Path(built).unlink(missing_ok=True)  # it would shadow its source, and fail to load


def extensions(scratch: Path) -> list[Extension]:
    try:
        return translated(scratch)
    except (ImportError, SystemExit) as error:  # mypyc is absent, or has printed what it cannot take
        warnings.warn(f"{UNCOMPILED}: {error!r}", stacklevel=1)
        return []


def translated(scratch: Path) -> list[Extension]:
    from mypyc.build import mypycify

    # mypy names a module after its path, so the folders are laid out as they will be installed.
    for package, folder in TOOLS["setuptools"]["package-dir"].items():
        shutil.copytree(folder, scratch.joinpath(*package.split(".")))
    sources = [f"pickwatch/{path}" for path in TOOLS["pickwatch"]["compiled"]]
    # `make check` judges the types. Here most libraries are absent, and their values are taken as Any.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    with chdir(scratch):
        return mypycify([*flags, *sources], target_dir=str(scratch / "c"), group_name="pickwatch.compiled")


if "bdist_wheel" in sys.argv:
    # Built afresh each time, since a library left from an earlier build would hide later edits.
    with TemporaryDirectory() as scratch:
        setup(
            ext_modules=extensions(Path(scratch)),
            cmdclass={"build_ext": AllOrNothing},
            options={"build": {"build_base": f"{scratch}/build"}},
        )
else:
    setup()  # an editable install has to follow edits
