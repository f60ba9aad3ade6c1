"""The packages that a task takes for granted, since its tool's own environment had them."""

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

# The releases whose contracts Skerry follows. On PyPI, `shinka` is another project.
_TOOLS = {"openevolve": "openevolve==0.4.0", "shinka": "shinka-evolve==0.0.7"}
# A name is never guessed from an import: whoever had registered it would get their code run.
_SAME_NAME = """
    cvxpy jax matplotlib mpmath networkx numba numpy optax ortools pandas psutil pydantic requests scipy
    seaborn shapely statsmodels sympy torch tqdm xgboost
"""
_WELL_KNOWN = {name: name for name in _SAME_NAME.split()} | {
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def needed(entries: Iterable[str], read_file: Callable[[str], str | None], *, is_foreign: bool) -> list[str]:
    """What to install beside requirements.txt, for these files and the modules of theirs that they import."""
    imported = _outside_imports(entries, read_file)
    if not (is_foreign or imported & _TOOLS.keys()):
        return []
    packages = {(_TOOLS | _WELL_KNOWN).get(name, "") for name in imported} - {""}
    requirements = read_file("requirements.txt") or ""
    listed = {re.sub(r"[_.]", "-", name.lower()) for name in re.findall(r"(?m)^\s*([\w.-]+)", requirements)}
    if packages <= {"numpy"} and not listed:
        return []  # Skerry's own interpreter will do
    packages |= {"numpy", "scipy"}  # models reach for these, whatever the seed imports
    return sorted(package for package in packages if package.partition("==")[0] not in listed)


def _outside_imports(entries: Iterable[str], read_file: Callable[[str], str | None]) -> set[str]:
    pending = [path for path in entries if path.endswith(".py")]
    roots = {"", *map(posixpath.dirname, pending)}
    seen, names, own = set(pending), set[str](), set[str]()
    while pending:
        path = pending.pop()
        for module, level in _imports(read_file(path) or ""):
            places = [posixpath.dirname(path) + "/.." * (level - 1)] if level else roots
            stems = [posixpath.normpath(posixpath.join(place, *module.split("."))) for place in places]
            files = {f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")}
            found = {file for file in files if file in seen or read_file(file) is not None}
            if not level:
                (own if found else names).add(module.partition(".")[0])
            pending += found - seen
            seen |= found
    return names - own


def _imports(source: str) -> Iterator[tuple[str, int]]:
    """Each name that may be a module, with the number of dots before it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError):
        return  # its evaluation will say so
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or "", node.level
            yield from ((f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)
