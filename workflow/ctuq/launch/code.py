"""Digests of the code that a job runs. Comments, docstrings and layout do not count."""

import ast
import hashlib
from contextlib import suppress
from pathlib import Path

from ctuq.errors import InputError
from ctuq.layout import PACKAGE
from ctuq.storage import read_json, write_json


class Code:
    """`cache` remembers what was parsed, by each file's bytes."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._files: dict[Path, tuple[str, list[str]]] = {}
        self._known: dict[str, tuple[str, list[str]]] = {}
        with suppress(OSError, ValueError):
            self._known = read_json(cache)
        self._stored = len(self._known)

    def digests(self, *entries: Path) -> dict[str, str]:
        """Of `entries`, the ctuq modules that they import, and for a user's file the modules beside it."""
        found: dict[str, str] = {}
        waiting = [
            (entry, PACKAGE.parent if entry.is_relative_to(PACKAGE) else entry.parent) for entry in entries
        ]
        while waiting:
            path, home = waiting.pop()
            if (name := path.relative_to(home).as_posix()) in found:
                continue
            found[name], imports = self._parse(path)
            for module in imports:
                where = PACKAGE.parent if module.startswith("ctuq.") else home
                base = path.parents[len(module) - len(module.lstrip(".")) - 1] if module[0] == "." else where
                stem = base / module.lstrip(".").replace(".", "/")
                # ctuq's packages are empty, but a user's may hold code.
                files = [
                    stem.with_name(f"{stem.name}.py"),
                    *[stem / "__init__.py"] * (where != PACKAGE.parent),
                ]
                waiting += [(file, where) for file in files if file.is_relative_to(where) and file.is_file()]
        return dict(sorted(found.items()))

    def save(self) -> None:
        if len(self._known) > self._stored:
            with suppress(OSError):
                write_json(self._cache, self._known)

    def _parse(self, path: Path) -> tuple[str, list[str]]:
        if path not in self._files:
            source = path.read_bytes()
            if (raw := hashlib.sha1(source).hexdigest()) not in self._known:
                self._known[raw] = _digest_and_imports(source, path)
            self._files[path] = self._known[raw]
        return self._files[path]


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
