"""The command line and the library, described as plain data, and what a caller would miss in a later description.

Each maps the name of something to call to its parameters, and each of those to its traits. A trait that only widens
what is accepted, such as being optional, is left out unless it holds. So gaining one passes, and losing one fails.
"""

import dataclasses
import dis
import enum
import inspect

import typer


def breaks(released, today):
    for name, parameters in released.items():
        if name in today:
            yield from _broken_parameters(name, parameters, today[name])
        else:
            yield f"{name} is gone"


def _broken_parameters(owner, released, today):
    for name, traits in released.items():
        if name in today:
            yield from _broken_traits(f"{owner}: {name}", traits, today[name])
        else:
            yield f"{owner}: {name} is gone"
    for name, traits in today.items():
        if name not in released and not traits.get("optional"):
            yield f"{owner}: {name} is new, and required"


def _broken_traits(where, released, today):
    for trait, old in released.items():
        new = today.get(trait)
        if trait in ("choices", "aliases"):
            yield from (f"{where} no longer takes {each}" for each in old if each not in (new or ()))
        elif new != old:
            yield f"{where}: {trait} was {old!r}, and is {new!r}"
    if "choices" in today and "choices" not in released:
        yield f"{where} now takes only {', '.join(today['choices'])}"


def describe_commands(app):
    return dict(_commands("dsv4ops", typer.main.get_command(app)))


def _commands(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    parameters = {f"argument {number}": _command_traits(each) for number, each in enumerate(arguments, 1)}
    for option in options:
        # Under each long name, so that an option may gain a new one beside the old.
        spellings = [*option.opts, *option.secondary_opts]
        short = [each for each in spellings if not each.startswith("--")]
        traits = {"takes_value": not option.is_flag, **_command_traits(option), **_held(aliases=short)}
        parameters |= {each: traits for each in spellings if each not in short}
    yield name, parameters
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", subcommand)


def _command_traits(parameter):
    traits = _held(
        optional=not parameter.required,
        repeatable=parameter.multiple or parameter.nargs == -1,
        envvar=parameter.envvar,
        choices=list(getattr(parameter.type, "choices", ())),
    )
    if not parameter.required:
        default = parameter.default
        traits["default"] = default.value if isinstance(default, enum.Enum) else default
    return traits


def describe_library(*modules):
    described = {}
    for module in modules:
        for name in module.__all__:
            described |= _exported(f"{module.__name__}.{name}", getattr(module, name))
    return described


def _exported(name, value):
    if not callable(value):
        return {name: {}, **{f"{name}[{item!r}]": {} for item in value}}
    described = {name: _signature(value)}
    if inspect.isclass(value):
        for member in _public_members(value):
            found = getattr(value, member, None)
            if inspect.isfunction(found) or inspect.ismethod(found):
                described[f"{name}.{member}()"] = _signature(found)
            else:
                described[f"{name}.{member}"] = {}
    return described


def _public_members(cls):
    names = set(dir(cls)) - set(dir(Exception))
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    # Attributes that only the constructor sets.
    names |= {step.argval for step in dis.get_instructions(cls.__init__) if step.opname == "STORE_ATTR"}
    return sorted(name for name in names if not name.startswith("_"))


def _signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return {each.name: _signature_traits(each, position) for position, each in enumerate(parameters, 1)}


def _signature_traits(parameter, position):
    has_default = parameter.default is not parameter.empty
    traits = _held(
        position=parameter.kind is not parameter.KEYWORD_ONLY and position,
        by_name=parameter.kind is not parameter.POSITIONAL_ONLY,
        optional=has_default or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD),
    )
    if has_default:
        traits["default"] = "a function" if callable(parameter.default) else repr(parameter.default)
    return traits


def _held(**traits):
    return {name: value for name, value in traits.items() if value}
