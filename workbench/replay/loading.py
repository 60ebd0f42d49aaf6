"""Loads a user's function by its name, and tells one version of it from another."""

import hashlib
import pkgutil
import site
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import msgspec

from pickwatch.events.errors import BadInputError


def load_function(name: str) -> Callable[..., Any]:
    """As for `python -m`, modules in the working directory come first."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInputError(f"cannot load {name!r} as MODULE:FUNCTION: {error}") from None
    if not callable(function):
        raise BadInputError(f"{name!r} is not a function: name one as MODULE:FUNCTION")
    return function


def fingerprint(*names: str | None) -> str:
    """A digest of these names and of the user's code that is loaded, wherever its folder is.

    That is each module in the packages that they name, or else under the working directory and not installed.
    """
    packages = {name.replace(":", ".").partition(".")[0] for name in names if name}
    installed = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    sources = {}
    for name, module in sorted(sys.modules.items()):
        path, package = Path(getattr(module, "__dict__", {}).get("__file__") or ""), name.partition(".")[0]
        is_local = path.is_relative_to(Path.cwd()) and not any(map(path.is_relative_to, installed))
        if (package in packages or is_local) and package not in ("pickwatch", "__main__") and path.is_file():
            sources[name] = path.read_bytes()
    return digest([names, sources])


def digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=8).hexdigest()
