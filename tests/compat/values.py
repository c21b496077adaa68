"""Whether everything in a stored file is found in what the code read from it."""


def assert_whole(stored, read, name):
    """`read` may hold more. A file's "format" is for its reader to check, and need not be handed on."""
    content = {key: value for key, value in stored.items() if key != "format"}
    assert content, f"{name} holds nothing to compare"
    problems = list(lost_values(content, read, name))
    assert not problems, "\n".join(problems)


def lost_values(stored, read, where):
    if isinstance(stored, dict) and isinstance(read, dict):
        for key, value in stored.items():
            if key in read:
                yield from lost_values(value, read[key], f"{where}.{key}")
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        for index, (old, new) in enumerate(zip(stored, read, strict=True)):
            yield from lost_values(old, new, f"{where}[{index}]")
    elif stored != read:
        yield f"{where} was {stored!r}, and is {read!r}"
