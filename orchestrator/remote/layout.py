"""Where releases and their JIT caches lie under dsv4_root."""


def release_folder(root: str, release: str) -> str:
    return f"{root}/releases/{release}"


def cache_folder(root: str, name: str) -> str:
    return f"{root}/cache/{name}"


def is_in_a_release(root: str, path: str) -> bool:
    return path.startswith(release_folder(root, ""))


def is_in_a_cache(root: str, path: str) -> bool:
    return path.startswith(cache_folder(root, ""))
