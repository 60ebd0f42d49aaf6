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
    classes = [
        (module, each) for module in MODULES for each in vars(module).values() if isinstance(each, type)
    ]
    own = [each for module, each in classes if each.__module__ == module.__name__]
    assert own
    assert [each for each in own if issubclass(each, Struct)] == []


@installed
def test_an_install_with_a_compiler_is_compiled():
    assert [each for each in MODULES if not isinstance(each.__loader__, ExtensionFileLoader)] == []
    assert python("-m", "pickwatch", "--version").endswith("(compiled)")


@installed
@pytest.mark.parametrize("compiler", ["absent", "fails-midway"])
def test_an_install_with_no_working_compiler_gives_the_same_answers(tmp_path, compiler):
    script = tmp_path / "fails-midway"
    script.write_text(
        '#!/bin/sh\ncase "$*" in *monitor/pipeline/stages*) exit 1;; esac\n'
        'while [ "$1" != -o ]; do shift; done\necho "not a library" > "$2"\n'
    )
    script.chmod(0o755)
    python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", ROOT, CC=tmp_path / compiler)

    assert python("-m", "pickwatch", "--version", PYTHONPATH=tmp_path / "site").endswith("(not compiled)")
    mutants = Path(__file__).with_name("mutants.py")
    plain = python(mutants, "400", PYTHONPATH=f"{ROOT / 'tests'}:{tmp_path / 'site'}").splitlines()
    assert len({line.split()[-1] for line in plain}) > 1_000
    assert python(mutants, "400", PYTHONPATH=ROOT / "tests").splitlines() == plain


def python(*arguments, **env):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
