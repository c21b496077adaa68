"""Where things lie in SGLang's repository, and which of them a wheel holds."""

PACKAGE = "python/sglang/"
KERNEL_SOURCES = ("sgl-kernel", "python/sglang/kernels/aot")
_DEVELOPMENT_FOLDERS = {"test", "tests", "benchmark", "benchmarks", "doc", "docs", "docs_new", "examples"}


def installed_path(path: str) -> str:
    """`python/sglang/x.py` is installed as `sglang/x.py`. Other paths keep their name."""
    return path.removeprefix("python/") if path.startswith(PACKAGE) else path


def repository_path(path: str) -> str:
    """Patches are also made against site-packages, or from within the package."""
    if path.startswith("sglang/"):
        return f"python/{path}"
    return PACKAGE + path if path.startswith("srt/") else path


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def is_development_only(path: str) -> bool:
    """Tests, benchmarks and docs: leaving them out cannot change what a worker does."""
    return path.endswith((".md", ".mdx", ".rst")) or not _DEVELOPMENT_FOLDERS.isdisjoint(path.split("/")[:-1])
