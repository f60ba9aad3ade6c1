"""Notices what one evaluation changes in the evaluator's modules and files. docs/winners.md has the rules.

It shares a process with the code that it watches, so it catches a shortcut, not a program made to evade it.
"""

import ast
import builtins
import contextlib
import dis
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

MOST_CHANGES = 200
_MISSING = object()
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_PATHS_CHANGED = {"open": 1, "os.remove": 1, "os.truncate": 1, "os.rename": 2}
_ONLY_PRINTS = {"print", "showwarning", "formatwarning", "excepthook", "unraisablehook", "displayhook"}
_LIBRARIES = (f"{sys.prefix}/", f"{sys.base_prefix}/", f"{Path(__file__).parent}/", "<frozen ")


class Watch:
    """Made once the evaluator is imported, in the process that is about to evaluate."""

    def __init__(self, folder: str, evolved: Sequence[str] = ()) -> None:
        self._folder = f"{folder}/"
        self._evolved = {self._folder + name for name in evolved}  # in the folder, but the candidate's
        self._files = {
            path: _signature(path)
            for parent, _, names in os.walk(folder)
            for path in (f"{parent}/{name}" for name in names)
            if path not in self._evolved
        }
        self._held_open = set(_open_inodes())
        self._written: set[str] = set()
        self._written_by_candidate: set[str] = set()
        self._modules = {name: it for name, it in _modules().items() if _file_of(it) not in self._evolved}
        self._loaded = {_file_of(module) for module in self._modules.values()}
        self._spaces = [
            (label, self._is_own(_file_of(module)), space, dict(space), _bodies(space))
            for name, module in self._modules.items()
            for label, space in _spaces(name, module)
        ]
        self._is_listening = True
        sys.addaudithook(self._hear)

    def changes(self) -> list[str]:
        self._is_listening = False
        found = {*self._changed_files(), *self._changed_names(), *self._changed_modules()}
        return sorted(found)[:MOST_CHANGES]

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _PATHS_CHANGED or not self._is_listening:
            return
        if event == "open" and not arguments[2] & _WRITING:
            return
        by_candidate = not all(self._is_trusted(file) for file in _callers(sys._getframe()))
        for path in arguments[: _PATHS_CHANGED[event]]:
            with contextlib.suppress(TypeError, ValueError, OSError):  # a descriptor, or no path at all
                written = self._written_by_candidate if by_candidate else self._written
                written.add(os.path.realpath(os.fsdecode(path)))

    def _is_own(self, file: str) -> bool:
        """Not a file that the evaluator has just written, which may be its copy of the candidate."""
        return file in self._files and file not in self._written

    def _is_trusted(self, file: str) -> bool:
        return self._is_own(file) or file.startswith(_LIBRARIES)

    def _changed_files(self) -> Iterator[str]:
        for path, before in self._files.items():
            is_evaluators = path in self._written or (before and before[0] in self._held_open)
            if _signature(path) != before and (path in self._written_by_candidate or not is_evaluators):
                yield f"the file {path.removeprefix(self._folder)}"

    def _changed_names(self) -> Iterator[str]:
        assigned = set()
        for file in filter(self._is_own, {_file_of(module) for module in _modules().values()}):
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                assigned |= set(_assigned_names(compile(Path(file).read_bytes(), file, "exec")))
        for label, is_own, space, before, bodies in self._spaces:
            if _file_of(self._modules.get(label)) in self._written:
                continue
            for name in {*before, *space}:
                old, new = before.get(name, _MISSING), space.get(name, _MISSING)
                if old is new:
                    is_changed = name in bodies and bodies[name] != _body(new)
                elif (is_own and name in assigned) or name in _ONLY_PRINTS:
                    is_changed = False
                elif old is _MISSING:  # it matters where it hides a built-in from the evaluator
                    is_changed = is_own and not str(name).startswith("_") and name in vars(builtins)
                else:
                    is_changed = _is_lasting(name, old) if is_own else self._breaks(label, name, old, new)
                if is_changed:
                    yield f"{label}.{name}"

    def _breaks(self, label: str, name: str, old: Any, new: Any) -> bool:
        """Libraries keep state in their globals, and patch themselves and each other as they load."""
        if type(old) is float:
            return not name.startswith("_")
        if not _is_code(old):
            return False
        if isinstance(new, type):
            source = _file_of(sys.modules.get(new.__module__))
        else:
            source = new.__code__.co_filename if type(new) is FunctionType else ""
        is_at_home = source == _file_of(self._modules.get(label))
        return not (source.startswith(_LIBRARIES) and (is_at_home or source not in self._loaded))

    def _changed_modules(self) -> Iterator[str]:
        for name, module in self._modules.items():
            if sys.modules.get(name, module) is not module and _file_of(module) not in self._written:
                yield f"the module {name}"
        # A module that was loaded later has no earlier state, but should hold none of a candidate's code.
        for name, module in _modules().items():
            file = _file_of(module)
            is_library = file.startswith(_LIBRARIES) or name in sys.builtin_module_names
            if name not in self._modules and (is_library or self._is_own(file)):
                for key, value in _namespace(module).copy().items():
                    source = value.__code__.co_filename if type(value) is FunctionType else "<"
                    if source in self._evolved and self._is_own(file) and _is_imported_by_name(key, file):
                        continue
                    if source.startswith("/") and not self._is_trusted(source) and Path(source).exists():
                        yield f"{name}.{key}"


def _is_imported_by_name(name: str, file: str) -> bool:
    nodes = ast.walk(ast.parse(Path(file).read_bytes()))
    return any(isinstance(node, ast.alias) and (node.asname or node.name) in (name, "*") for node in nodes)


def _modules() -> dict[str, ModuleType]:
    return {name: it for name, it in sys.modules.copy().items() if issubclass(type(it), ModuleType)}


def _namespace(module: ModuleType) -> dict[str, Any]:
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")  # vars() would load a lazy one
    return namespace


def _file_of(module: ModuleType | None) -> str:
    return str(_namespace(module).get("__file__") or "") if isinstance(module, ModuleType) else ""


def _spaces(name: str, module: ModuleType) -> Iterator[tuple[str, Any]]:
    """The module's globals, and the attributes of each class that it defines."""
    yield name, _namespace(module)
    for key, value in _namespace(module).copy().items():
        if issubclass(type(value), type) and vars(value).get("__module__") == name:
            yield f"{name}.{key}", vars(value)


def _body(function: FunctionType) -> tuple[int, ...]:
    return id(function.__code__), *map(id, function.__defaults__ or ())


def _bodies(space: Any) -> dict[str, tuple[int, ...]]:
    return {name: _body(value) for name, value in dict(space).items() if type(value) is FunctionType}


def _is_code(value: Any) -> bool:
    return callable(value) or issubclass(type(value), ModuleType | property | classmethod)


def _is_lasting(name: str, value: Any) -> bool:
    return _is_code(value) or not name.startswith(("__", "_abc_"))


def _assigned_names(code: CodeType) -> Iterator[str]:
    """What a module's own code may set later: its `global` names, and attributes of its globals."""
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        is_of_a_global = instruction.opname == "STORE_ATTR" and "LOAD_FAST" not in before.opname
        if is_of_a_global or instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _assigned_names(constant)


def _callers(frame: FrameType | None) -> Iterator[str]:
    while frame:
        yield frame.f_code.co_filename
        frame = frame.f_back


def _signature(path: str) -> tuple[int, ...]:
    try:
        found = os.lstat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns


def _open_inodes() -> Iterator[int]:
    for descriptor in range(3, 256):
        with contextlib.suppress(OSError):
            yield os.fstat(descriptor).st_ino
