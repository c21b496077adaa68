"""From a hand-run fleet (adopt) and from bare hosts (provision) to a managed one, in the shapes that fleets have."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from orchestrator.lab.runtime import ensure_router
from orchestrator.lab.serving import MODEL, ROUTER_VENV
from tests.fleetkit import KERNEL, WORKERS, Fleet, unit
from tests.standin.build import SOURCE, WHEEL, write_wheel

pytestmark = pytest.mark.lab
SECRETS = ("worker-key-5f1", "admin-key-77c", "hf_plantedTOKEN0123")


def holds_no_secret(*texts):
    return not any(secret in text for secret in SECRETS for text in texts)


def test_adopt_describes_a_fleet_and_the_audit_then_shows_only_where_it_disagrees(standin):
    variables = {name: value for name, value in standin.variables.items() if name.startswith("ansible_")}
    standin.variables_file.write_text(f"# Keep this comment.\n{yaml.safe_dump(variables)}")
    for number, host in enumerate(WORKERS):
        extra = f"HF_TOKEN={SECRETS[2]}\nCUDA_VISIBLE_DEVICES={number}\nNOTE={{{{ 6 * 7 }}}}\n"
        extra += "SGLANG_DSA_FUSE_TOPK=0\n" * host.startswith("decode") + "STRAY=1\n" * (host == "decode2")
        standin.lab.sh(host, "cat >> /etc/default/sglang", stdin=extra)
        standin.sh(
            host, f"sed -i 's/--device cpu/--dev=cpu --api-key {SECRETS[0]}/' /etc/systemd/system/{unit(host)}.service"
        )
        standin.restart(host)
    result = standin.run("adopt")
    written = standin.variables_file.read_text()
    assert written.startswith("# Keep this comment.")
    assert "dsv4_api_key: <secret>" in written
    assert holds_no_secret(written, result.stdout)
    assert "disagree on STRAY" in result.stdout
    found = standin.json("audit", "--only", "env", expect=1)["findings"]
    assert [(each["host"], each["subject"]) for each in found] == [("decode2", "STRAY")]
    assert "still the placeholder" in standin.run("rollout", "--yes", expect=1).stderr
    standin.run("adopt")
    assert standin.variables_file.read_text() == written

    for host in ("decode1", "decode2"):
        standin.sh(host, "sed -i '/CUDA_VISIBLE_DEVICES\\|STRAY/d' /etc/default/sglang")
        standin.restart(host)
    standin.run("adopt", "--yes")
    assert standin.json("audit", "--only", "env")["findings"] == []


@pytest.mark.full
def test_bare_hosts_with_a_jump_host_sudo_keys_two_routers_and_both_roles_on_one_machine(
    hosts, tmp_path, standin_runtime
):
    lab = hosts("gpu", "spare", "front", "jump", shares={standin_runtime.model: MODEL, ensure_router(): ROUTER_VENV})
    fleet, address = Fleet(lab, tmp_path, SOURCE), lab.addresses
    wheels, package = tmp_path / "wheels", Path(yaml.__file__).parent
    wheels.mkdir()
    write_wheel(wheels, "PyYAML", "6.0", {f"yaml/{path.name}": path.read_bytes() for path in package.glob("*.py")})
    write_wheel(wheels, "mooncake_transfer_engine", "0.3", {"mooncake/__init__.py": b""})
    (tmp_path / "lock.txt").write_text("PyYAML==6.0\n")
    config = tmp_path / "ssh_config"
    config.write_text(f"Host {address['gpu']} {address['front']}\n  ProxyJump jump\n{lab.ssh_config.read_text()}")
    fleet.sh("gpu", "sed -i 's/^ops .*/ops ALL=(ALL:ALL) ALL/' /etc/sudoers")
    inventory = tmp_path / "inventories/lab"
    (inventory / "group_vars").mkdir(parents=True)
    (inventory / "hosts").write_text(
        f"[prefill]\ngpu ansible_host={address['gpu']}\n"
        f"[decode]\ngpu\ngpu-b ansible_host={address['gpu']} dsv4_unit=second-decode dsv4_decode_port=30002\n"
        f"spare ansible_host={address['spare']}\n[router]\nfront ansible_host={address['front']}\n"
        f"jump ansible_host={address['jump']}\n"
    )
    fleet.variables_file.write_text("{}")
    fleet.declare(
        ansible_user="ops",
        ansible_become_password="any-password",
        ansible_ssh_common_args=f"-F {config}",
        dsv4_stack="own",
        dsv4_user="serving",
        dsv4_system_python=str(Path(sys.executable).resolve()),
        dsv4_runtime_lock="lock.txt",
        dsv4_wheelhouse="wheels",
        dsv4_model_path=MODEL,
        dsv4_model_name="deepseek-v4-flash",
        dsv4_decode_port=30001,
        dsv4_api_key="{{ vault_key }}",
        dsv4_admin_api_key=SECRETS[1],
        dsv4_env={"HF_TOKEN": SECRETS[2]},
        dsv4_flags={"enable-metrics": True},
        dsv4_router_python=f"{ROUTER_VENV}/bin/python",
        dsv4_router_api_key=SECRETS[0],
        dsv4_router_flags={"prometheus-host": "127.0.0.1", "worker-startup-check-interval": 1},
        dsv4_soak_seconds=1,
        dsv4_parity_max_tokens=300,
    )
    (tmp_path / "vault-password").write_text("open sesame")
    (tmp_path / "ansible.cfg").write_text("[defaults]\nvault_password_file = vault-password\n")
    (inventory / "host_vars").mkdir()
    encrypt = [Path(sys.executable).with_name("ansible-vault"), "encrypt_string", "--name", "vault_key", SECRETS[0]]
    vaulted = subprocess.run(
        encrypt, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    for group in ("prefill", "decode", "router"):
        (inventory / f"group_vars/{group}.yml").write_text(vaulted.stdout)
    fleet.stack.mkdir(parents=True)
    shutil.copy(standin_runtime.venv.parent / WHEEL, fleet.stack)
    (fleet.stack / "stack.yaml").write_text(f"base: {{wheel: {WHEEL}}}\n")
    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")

    results = [fleet.run("rollout", "--yes", expect=1), fleet.run("provision", "--yes"), fleet.run("provision")]
    assert "run dsv4ops provision" in results[0].stderr
    assert "unchanged" in results[2].stdout
    assert "mooncake needs Mooncake, which the runtime" in fleet.run("rollout", "--yes", expect=1).stderr
    fleet.declare(dsv4_packages=["mooncake-transfer-engine==0.3"])
    assert "build the runtime" in fleet.run("provision", "--yes").stdout
    first = fleet.json("rollout", "--canary", "--yes")
    verdicts = {gate["name"]: gate["verdict"] for gate in first["gates"]}
    assert (verdicts["parity"], verdicts["latency"]) == ("pass", "not-applicable")  # parity's probes need no baseline
    assert all(each["healthy"] and each["in_router"] for each in fleet.json("status")["workers"])
    results.append(fleet.run("audit", "--only", "env,logging,code,fleet", "--html", "audit.html", "-v"))
    assert "key-in-argv" not in results[-1].stdout

    # Decode's flags alone: the one prefill is not touched, so there is no gap.
    fleet.declare(dsv4_decode_flags={"max-running-requests": 4}, dsv4_decode_wave_size=2)
    prefill = fleet.sh("gpu", "systemctl show -p InvocationID sglang-dsv4-prefill")
    results.append(fleet.run("rollout", "--yes"))
    assert "wave 1: gpu/decode, gpu-b/decode\nwave 2: spare/decode" in results[-1].stdout
    assert fleet.sh("gpu", "systemctl show -p InvocationID sglang-dsv4-prefill") == prefill
    assert "no prefill worker serves" in fleet.run("rollout", "--without", "rounding", "--yes", expect=2).stderr

    stored = [path.read_text() for path in (tmp_path / "audit.html", *tmp_path.glob(".state/**/*.json"))]
    stored.append(fleet.sh("front", "cat /opt/dsv4ops/fleets/*/runs/* /opt/dsv4ops/fleets/*/baselines/*"))
    stored.append(fleet.sh("gpu", "journalctl -o cat | grep -v server_args=; cat /proc/[0-9]*/cmdline 2>&1; true"))
    assert holds_no_secret(*stored, *(result.stdout + result.stderr for result in results))

    fleet.declare(ansible_become=False)
    gaps = fleet.json("audit", "--only", "env,logging", expect=3)["unchecked"]
    assert all("may not read" in gap["reason"] for gap in gaps)
