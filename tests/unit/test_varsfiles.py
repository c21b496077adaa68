"""Adopt sets its own variables, and every other byte of the operator's files stays."""

import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.adopt import varsfiles
from orchestrator.adopt.describe import Template
from orchestrator.errors import BadInput

AS_TYPED = f"""\
# above the marker
---
fraction:   0.90  # spaced
switch: on
checkpoint: 0731
spelled: [True, ~, null, +1, "\\u00e9", 'single']
long: {"word " * 60}end
folded: over
  two lines
defaults: &defaults  # shared
    hosts:
      - a
merged:
  <<: *defaults  # from above
  flush:
  - b
listed: [  # why
  1,  # one
]
below:
  # between a key and its value
  value
key: !vault |
          $ANSIBLE_VAULT;1.1;AES256
          6162
inert: !unsafe "{{{{ x }}}}"
"""
LOOK_ALIKES = ["on", "no", "Off", "y", "0731", "1:30", "1e3", "1.5e+3", "1_000", "0x1F", "0o17", "~", "", "=", "<<"]


class AnsibleLoader(yaml.SafeLoader):
    pass


AnsibleLoader.add_constructor("!unsafe", yaml.SafeLoader.construct_scalar)


def read(text):
    return yaml.load(text, AnsibleLoader) or {}


def edited(folder, before, variables, dropped=()):
    (folder / "group_vars").mkdir(exist_ok=True)
    (folder / "group_vars/all.yml").write_bytes(before.encode())
    return varsfiles.edit(folder, "group_vars", "all", variables, dropped)


def test_untouched_values_and_comments_stay_as_they_were_typed(tmp_path):
    edit = edited(tmp_path, AS_TYPED + "dsv4_user: old\n", {"dsv4_user": "new", "dsv4_port": 1})
    assert edit.after == AS_TYPED + "dsv4_user: new\ndsv4_port: 1\n"
    assert (edit.added, edit.replaced) == ("dsv4_user: new\ndsv4_port: 1\n", ["dsv4_user"])


@pytest.mark.parametrize("comment", ["# about next\n", "\n  # about next\n\n"])
@pytest.mark.parametrize(
    "old", [" 1", "", " *one", "\n  A: 1", "\n- a\n- b:", " [1,\n  2]", " {}", " !vault |\n  61\n  # 62", " a\n  b"]
)
def test_the_comment_above_the_following_key_stays(tmp_path, old, comment):
    head, tail = "first: &one 1\n# about ours\n", f"{comment}next: 2\n"
    if "|" in old:
        tail = tail.replace("  #", "#")  # indented, it would be a part of the value
    before = f"{head}ours:{old}\n{tail}"
    assert edited(tmp_path, before, {"ours": {"B": 2}}).after == f"{head}ours:\n  B: 2\n{tail}"
    assert edited(tmp_path, before, {}, ["ours"]).after == head + tail


def test_comments_on_and_within_a_replaced_value_stay(tmp_path):
    before = "port: 1  # firewall\nenv:  # tuned\n  # for NCCL\n  A: '# no comment'\n  B: 2  # last\n"
    edit = edited(tmp_path, before, {"port": 2}, ["env"])
    assert edit.after == "port: 2  # firewall\n# tuned\n# for NCCL\n# last\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "a: 1\n"),
        ("# nothing yet", "# nothing yet\na: 1\n"),
        ("---\n# nothing yet\n", "---\n# nothing yet\na: 1\n"),
        ("# nothing yet\n{}\n", "# nothing yet\na: 1\n"),
        ("b: 2", "b: 2\na: 1\n"),
        ("b: 2\n...\n", "b: 2\na: 1\n...\n"),
        ("  b: 2\n", "  b: 2\n  a: 1\n"),
        ("\ufeffb: 2\r\n'a': 0\r\n", "b: 2\na: 1\n"),
    ],
)
def test_a_variable_is_set_however_the_file_begins_and_ends(tmp_path, before, after):
    assert edited(tmp_path, before, {"a": 1}).after == after


@pytest.mark.parametrize("text", ["{{ x }}", "a {% b", "a {# b"])
def test_only_text_from_a_host_is_kept_from_jinja(tmp_path, text):
    edit = edited(tmp_path, "", {"found": [text], "meant": Template("{{ y }}")})
    assert edit.after == f"found:\n- !unsafe '{text}'\nmeant: '{{{{ y }}}}'\n"


def test_what_yaml_1_1_would_read_otherwise_comes_back_the_same(tmp_path):
    variables = {"texts": {text: text for text in LOOK_ALIKES}, "others": [1e-05, 1e17, None, True, 731]}
    after = edited(tmp_path, "", variables).after
    assert read(after) == variables
    assert "%YAML" not in after


@pytest.mark.parametrize("before", ["$ANSIBLE_VAULT;1.1;AES256\n6162\n", "- a\n", '{"a": 1}\n', "a: 1\n---\nb: 2\n"])
def test_an_encrypted_file_or_one_that_is_no_mapping_is_refused(tmp_path, before):
    with pytest.raises(BadInput, match=r"all\.yml is encrypted, or is not a plain YAML mapping"):
        edited(tmp_path, before, {"a": 1})


def test_broken_yaml_is_refused_by_its_line(tmp_path):
    with pytest.raises(BadInput, match=r"all\.yml:2: not valid YAML"):
        edited(tmp_path, "a: 1\nb: c: d\n", {"a": 1})


def test_an_anchor_that_another_variable_uses_is_not_taken_away(tmp_path):
    before = "ours: &env {A: 1}\ntheirs:\n  <<: *env\n"
    with pytest.raises(BadInput, match=r"all\.yml:3: \*env refers to ours"):
        edited(tmp_path, before, {"ours": 1})
    assert edited(tmp_path, before, {"ours": 1}, ["theirs"]).after == "ours: 1\n"


def test_a_second_run_changes_nothing_and_makes_no_backup(tmp_path):
    variables = {"switch": "off", "dsv4_env": {"A": "{{ x }}"}}
    first = edited(tmp_path, AS_TYPED, variables, ["dsv4_env"])
    assert first.save().read_text() == AS_TYPED
    second = varsfiles.edit(tmp_path, "group_vars", "all", variables, ["dsv4_env"])
    assert (second.after, second.replaced, second.save()) == (first.after, [], None)
    assert sorted(path.name for path in first.path.parent.iterdir()) == ["all.yml", "all.yml.1~"]


NAMES = st.sampled_from(["a", "b", "c", "d", "on"])
TEXT = st.sampled_from(LOOK_ALIKES) | st.text("ae019 .:-?#{}%[,&*!|'\"\\\n\t\x85\u2028é😀", max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
VARIABLES = st.dictionaries(NAMES, VALUES, max_size=4)


@settings(max_examples=100)
@given(old=VARIABLES, new=VARIABLES, dropped=st.sets(NAMES), style=st.sampled_from([None, '"', "|"]))
def test_ansible_reads_the_old_values_overlaid_by_the_new(old, new, dropped, style):
    entries = [f"# above {name}\n" + yaml.safe_dump({name: value}, default_style=style) for name, value in old.items()]
    before = "".join(entry.removesuffix("...\n") for entry in entries)
    kept = {name: value for name, value in read(before).items() if name not in dropped}
    with tempfile.TemporaryDirectory() as folder:
        after = edited(Path(folder), before, new, dropped).after
        assert read(after) == kept | new
        assert all(f"# above {name}\n" in after for name in old)
        assert edited(Path(folder), after, new, dropped).after == after
