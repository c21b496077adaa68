"""A build backend with no requirements, so that the tests need no index."""

import tomllib
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    requires = "".join(f"Requires-Dist: {name}\n" for name in project["dependencies"])
    name, info = "sglang-1.0-py3-none-any.whl", "sglang-1.0.dist-info"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path in Path("sglang").rglob("*.py"):
            wheel.write(path)
        for path in Path("sglang").glob("*.in"):
            wheel.writestr(f"sglang/{path.stem}.txt", path.read_text().upper())
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: sglang\nVersion: 1.0\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name


if __name__ == "__main__":
    Path("dist").mkdir()
    build_wheel("dist")
