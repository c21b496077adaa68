"""Each comparison with the release lets an addition pass, and names what was lost."""

import copy
import dataclasses
import types

import pytest

from tests.compat.interfaces import breaks, describe_library
from tests.compat.keys import assert_keeps_keys, lost_keys, shape_of
from tests.compat.kit import pinned
from tests.compat.values import assert_whole

GONE = object()


def changed(data, path, value):
    result = inner = copy.deepcopy(data)
    for key in path[:-1]:
        inner = inner[key]
    if value is GONE:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return result


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        (["dsv4ops new"], {"argument 1": {}}, None),
        (["dsv4ops audit", "--new"], {"optional": True}, None),
        (["dsv4ops audit", "--html", "envvar"], "DSV4OPS_HTML", None),
        (["dsv4ops encode", "--checkpoint", "choices"], ["preview", "0731", "new"], None),
        (["dsv4ops patch move"], GONE, "dsv4ops patch move is gone"),
        (["dsv4ops audit", "--strict"], GONE, "dsv4ops audit: --strict is gone"),
        (["dsv4ops audit", "argument 1"], {}, "dsv4ops audit: argument 1 is new, and required"),
        (["dsv4ops audit", "--quiet", "aliases"], GONE, "dsv4ops audit: --quiet no longer takes -q"),
        (["dsv4ops audit", "--timeout", "default"], 60, "dsv4ops audit: --timeout: default was 300, and is 60"),
        (["dsv4ops audit", "--cases", "repeatable"], GONE, "dsv4ops audit: --cases: repeatable was True, and is None"),
        (["dsv4ops audit", "--only", "choices"], ["env"], "dsv4ops audit: --only now takes only env"),
        (
            ["dsv4ops encode", "--checkpoint", "choices"],
            ["preview"],
            "dsv4ops encode: --checkpoint no longer takes 0731",
        ),
    ],
)
def test_a_command_may_gain_but_not_lose(path, value, problem):
    released = pinned("commands")
    assert list(breaks(released, changed(released, path, value))) == ([problem] if problem else [])


def library(**exports):
    return describe_library(types.SimpleNamespace(__name__="lib", __all__=list(exports), **exports))


@pytest.mark.parametrize(
    ("today", "problem"),
    [
        (lambda stack, gpus=(), *, new=None: None, None),
        (lambda series, gpus=(): None, "lib.build: stack is gone"),
        (lambda stack, gpus: None, "lib.build: gpus: optional was True, and is None"),
        (lambda stack, *, gpus=(): None, "lib.build: gpus: position was 2, and is None"),
        (lambda stack, gpus=(), *, new: None, "lib.build: new is new, and required"),
    ],
)
def test_a_function_may_gain_only_optional_parameters(today, problem):
    released = library(build=lambda stack, gpus=(): None)
    assert next(breaks(released, library(build=today)), None) == problem


def test_a_class_may_lose_no_field_and_no_method():
    released = dataclasses.make_dataclass("Release", ["id", "env"], namespace={"tree": lambda self: None})
    today = dataclasses.make_dataclass("Release", ["id"])
    assert list(breaks(library(Release=released), library(Release=today))) == [
        "lib.Release: env is gone",
        "lib.Release.env is gone",
        "lib.Release.tree() is gone",
    ]


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        (["workers", 0, "new"], 1, None),
        (["workers", 0, "host"], GONE, "status.workers[].host is gone"),
        (["lock", "since"], "today", "status.lock.since has the type string, and had number"),
        (["lock"], None, "status.lock is null"),
        (["workers"], [], "status.workers is empty"),
    ],
)
def test_an_answer_may_gain_keys_but_not_lose_them(path, value, problem):
    released = {"workers": [{"host": "decode1"}], "lock": {"since": 1.5}}
    problems = lost_keys(shape_of([released]), changed(released, path, value), "status", filled=True)
    assert next(problems, None) == problem


def test_an_answer_is_held_to_the_pinned_keys_where_it_has_content():
    idle = {"schema": 1, "workers": [], "lock": None, "rollout": None, "problems": []}
    assert_keeps_keys("status", idle)
    with pytest.raises(AssertionError, match=r"status\.lock\.purpose is gone"):
        assert_keeps_keys("status", {**idle, "lock": {"owner": "ops", "since": 1}})


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        (["steps", 0, "canary"], GONE, r"run\.steps\[0\]\.canary is gone"),
        (["steps", 0, "canary"], False, r"run\.steps\[0\]\.canary was True, and is False"),
        (["steps"], [], r"run\.steps was .*, and is \[\]"),
    ],
)
def test_a_reader_may_add_values_but_not_lose_them(path, value, problem):
    stored = {"format": 1, "steps": [{"canary": True}]}
    assert_whole(stored, {"steps": [{"canary": True, "new": 1}]}, "run")
    with pytest.raises(AssertionError, match=problem):
        assert_whole(stored, changed(stored, path, value), "run")
