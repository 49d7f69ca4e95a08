"""Conditions are written as conditions, and no object is tracked by its id()."""

import ast

import pytest

from running import ROOT

_TESTS = {"bool", "any", "all", "isinstance", "startswith", "endswith", "exists", "isdecimal"}
_FLAG_PREFIXES = ("is_", "has_", "with_", "for_", "uses_", "wants_", "needs_")
_MAKE_SEQUENCES = {"str", "list", "tuple", "bytes", "join", "format", "split", "strip"}


def _last_name(node):
    """Return the name of a variable, of an attribute, or of a function that is called."""
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _is_condition(node, flags):
    if isinstance(node, ast.BoolOp):
        return all(_is_condition(value, flags) for value in node.values)
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, bool)
    name = _last_name(node)
    known_as = name if isinstance(node, ast.Name) else f".{name}"
    is_flag = known_as in flags or name.lstrip("_").startswith(_FLAG_PREFIXES)
    return isinstance(node, ast.Compare) or name in _TESTS or is_flag


def _is_sequence(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes)
    if isinstance(node, ast.Call):
        return _last_name(node) in _MAKE_SEQUENCES
    return isinstance(node, ast.JoinedStr | ast.List | ast.Tuple | ast.ListComp)


def _is_annotated_bool(annotation):
    if isinstance(annotation, ast.Subscript) and _last_name(annotation.value) == "Annotated":
        annotation = annotation.slice.elts[0]
    return _last_name(annotation) == "bool"


def _declared_flags(tree):
    """Yield the fields, properties and functions whose type is bool, each after a dot."""
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and _is_annotated_bool(node.annotation):
            yield f".{_last_name(node.target)}"
        elif isinstance(node, ast.FunctionDef) and _is_annotated_bool(node.returns):
            yield f".{node.name}"


def _local_flags(function, flags):
    """Return the parameters and the variables of a function that hold a condition."""
    found = set()
    for node in ast.walk(function):
        if isinstance(node, ast.arg) and _is_annotated_bool(node.annotation):
            found.add(node.arg)
        elif isinstance(node, ast.arguments):
            defaults = zip(node.args[::-1], node.defaults[::-1], strict=False)
            found.update(arg.arg for arg, default in defaults if _is_condition(default, ()))
        elif isinstance(node, ast.Assign):
            sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            for target, value in zip(*sides, strict=False):
                if isinstance(target, ast.Name) and _is_condition(value, flags | found):
                    found.add(target.id)
    return found


def _is_unclear(node, flags):
    if isinstance(node, ast.Name):
        return node.id == "id" and isinstance(node.ctx, ast.Load)
    if not (isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mult)):
        return False
    sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    # A sequence's other factor is a condition if any part of an `and` or an `or` is one.
    if any(map(_is_sequence, sides)):
        sides = [part for s in sides for part in (s.values if isinstance(s, ast.BoolOp) else [s])]
    return any(_is_condition(side, flags) for side in sides)


def unclear_lines(tree, flags=frozenset()):
    """Return the lines that multiply by a condition, or that use id()."""
    found = set()
    for scope in ast.walk(tree):
        if isinstance(scope, ast.Module | ast.FunctionDef):
            known = flags if scope is tree else flags | _local_flags(scope, flags)
            found.update(node.lineno for node in ast.walk(scope) if _is_unclear(node, known))
    return sorted(found)


def test_nothing_is_multiplied_by_a_condition_or_tracked_by_its_id():
    folders = ("scripts", "plot", "tests", "benchmarks")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    trees = {file.relative_to(ROOT): ast.parse(file.read_text()) for file in files}
    flags = {name for tree in trees.values() for name in _declared_flags(tree)}
    assert ".timed" in flags
    found = {
        str(file).removeprefix("scripts/kbench/"): lines
        for file, tree in trees.items()
        if (lines := unclear_lines(tree, flags))
    }
    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        'f" in {label}" * (len(pairs) > 1)',
        'bool(more) * ["more"]',
        "name * (not hidden)",
        "note * any(rows)",
        "[table] * row.is_users",
        '"s" * (many and count > 1)',
        'def f(quiet: bool): return ["-q"] * quiet',
        'def f(quiet=False): return ["-q"] * quiet',
        'def f(rows):\n many = len(rows) > 1\n return "s" * many',
        'def f(rows):\n first, many = rows[0], any(rows)\n return "s" * many',
        "words *= size > 0",
        "id(change) in worse",
        "set(map(id, worse))",
    ],
)
def test_each_form_would_be_seen(source):
    assert unclear_lines(ast.parse(source))


@pytest.mark.parametrize(
    "source", ['"-" * width', "[0] * len(rows)", "2 * (size or 1)", "node.id", '"s" if a else ""']
)
def test_plain_code_passes(source):
    assert not unclear_lines(ast.parse(source))
