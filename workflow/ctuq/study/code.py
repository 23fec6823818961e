"""Digests of the code that a job runs. Comments, docstrings and layout do not count."""

import ast
import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctuq.errors import InputError
from ctuq.io.storage import file_digest, read_json, write_json
from ctuq.layout import PACKAGE
from ctuq.methods.loading import locate, tracked_files


class Code:
    """`cache` remembers what was parsed, by each file's bytes."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._files: dict[Path, tuple[str, list[str]]] = {}
        self._modules: dict[tuple[Path, Path], tuple[str, str, list[Path]]] = {}
        self._known: dict[str, tuple[str, list[str]]] = {}
        with suppress(OSError, ValueError):
            self._known = read_json(cache)
        self._stored = len(self._known)

    def digests(self, *entries: Path) -> dict[str, str]:
        """Of `entries`, the ctuq modules that they import, and the user's own that a user's file imports."""
        found: dict[str, str] = {}
        waiting = [(entry, entry.parent) for entry in entries]
        while waiting:
            path, home = waiting.pop()
            name, digest, imported = self._module(path, home)
            if name not in found:
                found[name] = digest
                waiting += [(file, home) for file in imported]
        return dict(sorted(found.items()))

    def save(self) -> None:
        if len(self._known) > self._stored:
            with suppress(OSError):
                write_json(self._cache, self._known)
            self._stored = len(self._known)

    def _module(self, path: Path, home: Path) -> tuple[str, str, list[Path]]:
        """The file's name in a receipt, its digest, and the files that it imports."""
        if (path, home) not in self._modules:
            name = Path(os.path.relpath(path, PACKAGE.parent if path.is_relative_to(PACKAGE) else home))
            digest, imports = self._parse(path)
            files = [file for module in imports for file in _files(module, path, home) if file.is_file()]
            self._modules[path, home] = name.as_posix(), digest, files
        return self._modules[path, home]

    def _parse(self, path: Path) -> tuple[str, list[str]]:
        if path not in self._files:
            source = path.read_bytes()
            if (raw := hashlib.sha1(source).hexdigest()) not in self._known:
                self._known[raw] = _digest_and_imports(source, path)
            self._files[path] = self._known[raw]
        return self._files[path]


def plugin_code(method: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """The digests of a plug-in's own files, without ctuq's. A built-in method has none."""
    if "sampler" not in settings:
        return {}
    found = _UNSAVED.digests(locate(method, settings)[0])
    return {name: digest for name, digest in found.items() if not name.startswith("ctuq/")}


def tracked_digest(method: str, settings: Mapping[str, Any]) -> str | None:
    """One digest of the content of a plug-in's tracked files, wherever they lie. None if it has none."""
    digests = [file_digest(path) for path in tracked_files(method, settings)]
    names = list(settings["tracked_files"]) if isinstance(settings.get("tracked_files"), dict) else []
    return hashlib.sha1(repr((names, digests)).encode()).hexdigest() if digests else None


# One for the process: it reads each file once, as Python does.
_UNSAVED = Code(Path(os.devnull))


def _files(module: str, importer: Path, home: Path) -> list[Path]:
    """Where `module` may be, if it is ctuq's or the user's. The libraries installed beside either are not."""
    dotted = module.lstrip(".")
    stem, top = dotted.replace(".", "/"), dotted.partition(".")[0]
    if module.startswith("ctuq."):
        return [PACKAGE.parent / f"{stem}.py"]  # its packages are empty
    if importer.is_relative_to(PACKAGE) or module == "ctuq":
        return []
    if dots := len(module) - len(dotted):
        bases = [*importer.parents[dots - 1 : dots]]
    else:
        bases = [] if home.name in ("site-packages", "dist-packages") else [home]
        bases += [folder.parent for folder in importer.parents if folder.name == top]
    return [base / name for base in bases for name in (f"{stem}.py", f"{stem}/__init__.py")]


def _digest_and_imports(source: bytes, path: Path) -> tuple[str, list[str]]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from error
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [package + alias.name for alias in node.names] + [package[:-1]] * bool(node.module)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return hashlib.sha1(ascii(_shape(tree)).encode()).hexdigest()[:12], sorted(set(imports))


def _shape(node: object) -> object:
    """ast.dump and ast.unparse differ between versions of Python, which must not retrain a model."""
    if isinstance(node, ast.AST):
        fields = [(name, _shape(value)) for name, value in ast.iter_fields(node) if value not in (None, [])]
        return type(node).__name__, fields
    return [*map(_shape, node)] if isinstance(node, list) else node
