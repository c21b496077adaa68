"""An image as the base, once a host has read it; and a release as a build context."""

import base64
import io
import zipfile

import pytest

from orchestrator.remote.releases.in_image import ImageSglang
from orchestrator.stack.bases import imagebase
from orchestrator.stack.config import ImageSource
from tests.stack.kit import BASE, FIRST, A, B, diff, edited, snapshot, write_files

TAG, PACKAGE = "team/sglang:nightly", "/sgl-workspace/sglang/python/sglang"
PIN, NEXT_PIN = (f"team/sglang@sha256:{digit * 64}" for digit in "12")


def a_host_reads(pin, files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    imagebase.keep(ImageSglang(pin, "0.0.0.dev1", PACKAGE, base64.b64encode(packed.getvalue()).decode()))
    imagebase.note_pin(ImageSource(TAG), pin)


@pytest.fixture
def on_image(ws):
    ws.rebased_by_hand(f"base: {{image: '{TAG}'}}\n")
    ws.put(first=FIRST)
    write_files(ws.stack, {"stack.lock": f"format: 1\npins:\n  image {TAG}: {PIN}\n"})
    a_host_reads(PIN, BASE)
    return ws


def test_the_lock_holds_a_stack_to_its_digest_when_the_tag_moves(on_image):
    release = on_image.json("build")["release"]
    a_host_reads(NEXT_PIN, {**BASE, "sglang/srt/b.py": edited(B, 1)})
    assert on_image.json("build")["release"] == release
    lock = on_image.stack / "stack.lock"
    lock.write_text(lock.read_text().replace(PIN, NEXT_PIN))
    assert on_image.json("build")["release"] != release


def test_an_image_that_no_host_has_read_is_not_guessed(ws):
    ws.rebased_by_hand(f"base: {{image: '{TAG}'}}\n")
    assert f"the base image {TAG} must be read on a worker's host" in ws.refuses("build")


def test_the_context_holds_only_what_changed_and_is_written_anew(on_image):
    on_image.put(first=FIRST, gone=diff(B, "", "python/sglang/srt/b.py"))
    on_image.run("build", "--image", "out")
    dockerfile, layer = (on_image.root / "out/Dockerfile").read_text(), snapshot(on_image.root / "out/layer")
    assert f"FROM {PIN}\n" in dockerfile
    assert f'RUN ["rm", "--", "{PACKAGE}/srt/b.py"]' in dockerfile
    assert {name: data for name, data in layer.items() if name.endswith(".py")} == {
        f"{PACKAGE[1:]}/srt/a.py": edited(A, 10).encode()
    }
    on_image.put()
    on_image.run("build", "--image", "out")
    assert not list((on_image.root / "out").rglob("a.py"))


def test_a_folder_of_the_users_is_left_alone(on_image):
    mine = write_files(on_image.root / "out", {"Dockerfile": "FROM mine\n", "layer/keep": "this"})
    before = snapshot(mine)
    assert "holds something else" in on_image.refuses("build", "--image", "out")
    assert snapshot(mine) == before


def test_a_stack_on_a_wheel_has_no_image_to_build_on(ws):
    assert "patch rebase image:NAME" in ws.refuses("build", "--image", "out")
