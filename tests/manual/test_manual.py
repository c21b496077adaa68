"""The manual, and the next steps in messages, are held to the CLI."""

import ast
import re
from pathlib import Path

import pytest

from orchestrator.audit.catalogue import FINDINGS
from orchestrator.fleet.store.record import STAGE_NAMES
from tests.manual import reference

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
ROOT = reference.root()
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def fault_in(line):
    """Of what follows `dsv4ops`, as far as that is the command's own."""
    command, words = ROOT, re.split(r" (?:#|\|\||&&|--) |[;,:)] | or | then ", line)[0].split()
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    if command.name == "ssh":
        return None
    if words and hasattr(command, "commands") and not words[0].startswith(("-", "[")):
        return f'there is no command "{words[0]}"'
    known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    unquoted = re.sub(r"""(["']).*?\1""", "", " ".join(words))
    unknown = [flag for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", unquoted) if flag not in known]
    return f"{command.name} has no {unknown[0]}" if unknown else None


def commands_in(text):
    for block in FENCED.findall(text):
        yield from re.findall(r"^ *(?:\$ )?dsv4ops (.*)", block, re.MULTILINE)
    for span in re.findall(r"`([^`]+)`", FENCED.sub("", text)):
        first, _, rest = " ".join(span.split()).partition(" ")
        if first == "dsv4ops" and rest:
            yield rest
        elif first in ROOT.commands and span != "diff --git" and re.match(r"(\w+ )?-|[a-z-]+$", rest):
            yield f"{first} {rest}"


def faults(lines):
    return [f"{line}: {fault}" for line in lines if (fault := fault_in(line))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page, text):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{name}#{anchor}"


def test_the_command_reference_is_the_clis_own():
    assert (TOP / "docs/commands.md").read_text() == reference.page(), "run: make manual"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_link_of_a_page_exists(page):
    assert faults(commands_in(page.read_text())) == []
    assert list(broken_links(page, page.read_text())) == []


def test_a_wrong_command_flag_or_link_would_be_seen():
    text = "`bench --canary`, `patch lst`, [a](audit.md#nowhere)\n```\n$ dsv4ops audit --html a --depth 2\n```"
    assert [fault.rpartition(": ")[2] for fault in faults(commands_in(text))] == [
        "audit has no --depth",
        "bench has no --canary",
        'there is no command "lst"',
    ]
    assert list(broken_links(PAGES[1], text)) == ["audit.md#nowhere"]


def test_each_flag_that_a_message_gives_with_a_command_exists():
    nodes = (node for path in TOP.glob("orchestrator/**/*.py") for node in ast.walk(ast.parse(path.read_bytes())))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    named = "|".join(ROOT.commands)
    lines = [line for text in texts for line in re.findall(rf"dsv4ops ((?:{named})(?: [a-z]+)? --[a-z-]+)", text)]
    assert len(lines) > 10
    assert faults(lines) == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_diagram_has_every_stage():
    (diagram,) = (block for block in FENCED.findall((TOP / "docs/rollout.md").read_text()) if "►" in block)
    assert [name for name in STAGE_NAMES.values() if name not in diagram] == []


def test_each_finding_that_the_upgrade_page_calls_new_exists():
    rows = re.findall(r"^\| `(\w+)` \| (.*)", (TOP / "docs/upgrading.md").read_text(), re.MULTILINE)
    ids = [f"{check}.{kind}" for check, kinds in rows for kind in re.findall(r"`([a-z][a-z-]*)`", kinds)]
    assert len(ids) > 30
    assert set(ids) <= set(FINDINGS)
