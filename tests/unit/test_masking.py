"""What counts as a secret."""

import pytest

from orchestrator.remote.masking import mask, scrub


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGPASS", "hunter2"),
        ("SSHPASS", "hunter2"),
        ("MYSQL_PWD", "hunter2"),
        ("OPTIONS", "PGPASS=hunter2"),
        ("OPTIONS", "--verbose --db-password hunter2"),
        ("URL", "https://store.example/m?sig=a1b2&access_key=c3d4"),
        ("URL", "https://store.example/m?v=1&sig=a1b2"),
        ("URL", "https://store.example/m?X-Amz-Signature=a1b2"),
        ("URL", "https://store.example/hook/sk-0123456789"),
        ("CONNECTION", "AccountName=a;AccountKey=b+c=="),
        ("model_loader_extra_config", '{"s3": {"access_key": "a1b2"}}'),
        ("ANYTHING", "hf_abcdefgh1234"),
        ("ANYTHING", "/run/hf_" + "aB3" * 11),
    ],
)
def test_a_secret_is_masked(name, value):
    assert mask(name, value, "salt").startswith("<secret:")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model_path", "/data/hf_checkpoints/DeepSeek-V4-Flash"),
        ("PATH", "/opt/keys:/data/hf_environments/bin:/srv/sk-learn-tools"),
        ("PWD", "/srv"),
        ("PGPASSFILE", "/etc/pgpass"),
        ("PROXY_BYPASS", "internal.example"),
        ("URL", "https://store.example/m?design=a1b2"),
    ],
)
def test_a_path_or_a_setting_is_not(name, value):
    assert mask(name, value, "salt") == value


def test_a_secret_is_scrubbed_when_quoted_and_line_by_line():
    assert scrub(repr("back\\slash"), ["back\\slash"]) == "'<secret>'"
    assert scrub("bad line: second line", ["first line\nsecond line"]) == "bad line: <secret>"


def test_no_part_of_two_secrets_that_overlap_is_left():
    assert scrub("key abcd-1234-wxyz, and abcd-1234", ["abcd-1234", "1234-wxyz"]) == "key <secret>, and <secret>"
