"""Digests of a plug-in's code and tracked files. Comments, docstrings and layout do not count."""

import ast
import hashlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.storage import file_digest
from ctuq.layout import PACKAGE
from ctuq.methods.loading import locate, tracked_files


def plugin_code(method: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the digests of a plug-in's file and of the user's modules that it imports, by relative path.

    A built-in method has none, since ctuq's own code has versions instead.
    """
    if "sampler" not in settings:
        return {}
    entry, _ = locate(method, settings)
    found, waiting = {}, [entry]
    while waiting:
        path = waiting.pop()
        name = Path(os.path.relpath(path, entry.parent)).as_posix()
        if name not in found and path.is_file() and not path.is_relative_to(PACKAGE):
            found[name], imports = _digest_and_imports(path)
            waiting += [file for module in imports for file in _possible_files(module, path, entry.parent)]
    return dict(sorted(found.items()))


def tracked_digest(method: str, settings: Mapping[str, Any]) -> str | None:
    """Return one digest of the content of a plug-in's tracked files, or None if it has none."""
    digests = [file_digest(path) for path in tracked_files(method, settings)]
    names = list(settings["tracked_files"]) if isinstance(settings.get("tracked_files"), dict) else []
    return hashlib.sha1(repr((names, digests)).encode()).hexdigest() if digests else None


def _possible_files(module: str, importer: Path, home: Path) -> list[Path]:
    """Return where `module` may lie if it is the user's own, and not a library installed beside it."""
    dotted = module.lstrip(".")
    stem, top = dotted.replace(".", "/"), dotted.partition(".")[0]
    if dots := len(module) - len(dotted):
        bases = [*importer.parents[dots - 1 : dots]]
    else:
        bases = [] if home.name in ("site-packages", "dist-packages") else [home]
        bases += [folder.parent for folder in importer.parents if folder.name == top]
    return [base / name for base in bases for name in (f"{stem}.py", f"{stem}/__init__.py")]


@cache  # a process reads each file once, as it imports it once
def _digest_and_imports(path: Path) -> tuple[str, list[str]]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from error
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level
            if node.module:
                imports.append(package + node.module)
                package += f"{node.module}."
            imports += [package + alias.name for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return hashlib.sha1(ascii(_plain(tree)).encode()).hexdigest()[:12], imports


def _plain(node: object) -> object:
    """Return a syntax tree as plain data. Unlike ast.dump, this is the same in every version of Python."""
    if isinstance(node, ast.AST):
        fields = [(name, _plain(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return type(node).__name__, fields
    return [*map(_plain, node)] if isinstance(node, list) else node
