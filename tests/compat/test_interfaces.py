"""What scripts, inventories and Python callers wrote against 0.1.0 is still understood."""

from orchestrator import encoding, stack
from tests.compat import readers
from tests.compat.interfaces import breaks, describe_commands, describe_library
from tests.compat.kit import pinned
from tests.compat.values import assert_whole


def test_every_command_takes_the_arguments_and_options_that_it_took():
    problems = list(breaks(pinned("commands"), describe_commands(readers.app())))
    assert not problems, "\n".join(problems)


def test_the_library_keeps_its_names_signatures_and_fields():
    problems = list(breaks(pinned("library"), describe_library(stack, encoding)))
    assert not problems, "\n".join(problems)


def test_every_inventory_variable_is_still_known():
    assert set(pinned("inventory")["variables"]) - set(readers.variable_names()) == set()


def test_every_inventory_variable_keeps_its_default():
    # A revision is no longer assumed, which gave wrong results on every other checkpoint.
    assert_whole(pinned("inventory")["defaults"] | {"dsv4_checkpoint": None}, readers.variable_defaults(), "defaults")


def test_every_group_keeps_its_meaning(sample_inventory):
    assert_whole(pinned("inventory")["groups"], readers.groups(sample_inventory), "groups")
