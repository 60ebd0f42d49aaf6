import json
import os
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.machinery import ExtensionFileLoader
from pathlib import Path

import pytest
from msgspec import Struct

from support.deployment import ROOT

PATHS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["pickwatch"]["compiled"]
MODULES = [import_module(f"pickwatch.{path.removesuffix('.py').replace('/', '.')}") for path in PATHS]


def installed(test):
    return pytest.mark.peers(pytest.mark.packaging(test))


def test_no_compiled_module_defines_a_record():
    """mypyc blurs the annotations from which msgspec learns what to refuse."""
    classes = [(module, each) for module in MODULES for each in vars(module).values() if isinstance(each, type)]
    own = [each for module, each in classes if each.__module__ == module.__name__]
    assert own
    assert [each for each in own if issubclass(each, Struct)] == []


@installed
def test_an_install_with_a_compiler_is_compiled():
    assert [each for each in MODULES if not isinstance(each.__loader__, ExtensionFileLoader)] == []
    assert pickwatch("--version").endswith("(compiled)")


@installed
@pytest.mark.parametrize("compiler", ["absent", "fails-midway"])
def test_an_install_with_no_working_compiler_gives_the_same_decisions(tmp_path, compiler):
    script = tmp_path / "fails-midway"
    script.write_text(
        '#!/bin/sh\ncase "$*" in *monitor/step*) exit 1;; esac\n'
        'while [ "$1" != -o ]; do shift; done\necho "not a library" > "$2"\n'
    )
    script.chmod(0o755)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", ROOT]
    subprocess.run(install, env=os.environ | {"CC": str(tmp_path / compiler)}, check=True, capture_output=True)

    plain = {"PYTHONPATH": str(tmp_path / "site")}
    assert pickwatch("--version", **plain).endswith("(not compiled)")
    captures = sorted(Path(ROOT, "tests/captures").glob("*/traces.pb.gz"))
    decisions = pickwatch("convert", *captures, **plain)
    assert len([json.loads(line) for line in decisions.splitlines()]) > 100
    assert decisions == pickwatch("convert", *captures)


def pickwatch(*arguments, **env):
    command = [sys.executable, "-m", "pickwatch", *arguments]
    return subprocess.run(command, env=os.environ | env, check=True, capture_output=True, text=True).stdout.strip()
