"""The keys of `--json` answers, and the types of their values.

A shape mirrors an answer: an object has its keys, a list has one item that stands for all, and any other value is
the name of its type.
"""

from tests.compat.kit import pinned

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "list"}
_KEYED_BY_DATA = {"accept", "checks", "env", "files", "sampling", "settings"}
"""Where these are objects, their keys are the user's: the names of patches, gates, files and so on."""


def assert_keeps_keys(name, answer, filled=False):
    """`name` is one of those in pinned/keys.json, such as "status" or "rollout dry-run".

    New keys pass. So does a null or an empty list where 0.1.0's answer had content, unless `filled` is set.
    """
    shapes = pinned("keys")
    assert name in shapes, f'no keys are pinned for "{name}", only for: {", ".join(shapes)}'
    assert answer.get("schema") == 1, f'{name}: "schema" is no longer 1'
    problems = dict.fromkeys(lost_keys(shapes[name], answer, name, filled))
    assert not problems, "\n".join(problems)


def lost_keys(shape, value, where, filled=False):
    if shape is None:
        return
    expected = shape if isinstance(shape, str) else _TYPES[type(shape)]
    if value is None:
        if filled:
            yield f"{where} is null"
    elif _type_of(value) != expected:
        yield f"{where} has the type {_type_of(value)}, and had {expected}"
    elif isinstance(shape, dict):
        for key, inner in shape.items():
            if key in value:
                yield from lost_keys(inner, value[key], f"{where}.{key}", filled)
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(shape, list):
        if filled and not value:
            yield f"{where} is empty"
        for item in value:
            # One item may well have a null where another has a value.
            yield from lost_keys(shape[0], item, f"{where}[]")


def shape_of(values, key=""):
    """One shape for all of these values. It is None if they are all null."""
    present = [value for value in values if value is not None]
    if not present:
        return None
    kind = _type_of(present[0])
    if kind == "object" and key not in _KEYED_BY_DATA:
        return {name: shape_of([value[name] for value in present], name) for name in present[0]}
    if kind == "list" and any(present):
        return [shape_of([item for value in present for item in value])]
    return kind


def _type_of(value):
    return "list" if isinstance(value, tuple) else _TYPES[type(value)]
