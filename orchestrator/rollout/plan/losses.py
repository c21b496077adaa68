"""What a worker runs with now, and would be without after a rollout."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.audit.checks import flags
from orchestrator.audit.checks.container import live_options, wanted_options
from orchestrator.audit.checks.env import is_same_command
from orchestrator.fleet.agreement import running_version
from orchestrator.observe.values import plain
from orchestrator.remote.facts import ContainerFacts
from orchestrator.remote.layout import is_in_a_cache
from orchestrator.remote.masking import masked_words
from orchestrator.remote.releases.code import Code
from orchestrator.remote.releases.staging import tree_digest
from orchestrator.remote.sglang.launch import Launch
from orchestrator.rollout.plan.change import Change
from orchestrator.stack.bases.wheelbase import open_wheel
from orchestrator.stack.imports.running import package_digests
from orchestrator.stack.release.lineage import Lineage
from orchestrator.wording import some

ADOPT = "dsv4ops adopt"
# Every unit of ours has these at their highest.
_GENEROUS = ("LimitNOFILE", "LimitMEMLOCK")


class Loss(NamedTuple):
    what: str
    keep: str
    """The command, or the step, that keeps it."""
    variable: str = ""
    """For a setting: the inventory variable that would."""


def losses(change: Change, lineage: Lineage | None) -> list[Loss]:
    facts = change.observed.facts
    if not (change.reasons and facts.process):
        return []
    found = [*_patches(change, lineage), *_unrecorded_code(change)]
    if facts.code and facts.code.own_files:
        found += _code(change, facts.code, lineage)
    if facts.launch:
        found += _settings(change, facts.launch)
    if facts.container:
        found += _container(change, facts.container)
    return list(dict.fromkeys(found))


def _container(change: Change, container: ContainerFacts) -> Iterator[Loss]:
    def loss(what: str, variable: str) -> Loss:
        return Loss(what, f"declare it in {variable}" if container.is_ours else ADOPT, variable)

    if change.target.runtime is None:
        yield loss(f"its container, of the image {container.reference}", "dsv4_image")
        return
    wanted = wanted_options(change.observed)
    for subject, option in live_options(container).items():
        if subject not in wanted:
            yield loss(f"the container's {option}", "dsv4_container_args")
    for what in container.uncarried:
        yield Loss(what, "if it matters, say it in dsv4_container_args, dsv4_before_start or dsv4_service")


def _left_out(name: str, lineage: Lineage | None) -> Loss:
    patch = next((each for each in lineage.stack.patches if each.name == name), None) if lineage else None
    if lineage is None or patch is None:
        return Loss(f"the patch {name}", "put it back in the stack: dsv4ops patch add FILE")
    enable = f"dsv4ops patch enable {name} --stack {lineage.stack.name}"
    return Loss(f"the patch {name}: {patch.header.subject}", f"leave out --without {name}" if patch.enabled else enable)


def _patches(change: Change, lineage: Lineage | None) -> Iterator[Loss]:
    staying = {patch.name for patch in change.target.release.patches}
    if change.observed.release != change.target.release.id:
        yield from (_left_out(each.name, lineage) for each in change.observed.facts.patches if each.name not in staying)


def _unrecorded_code(change: Change) -> Iterator[Loss]:
    observed = change.observed
    location = observed.facts.location
    if observed.release:
        return
    base = running_version(observed.facts) or ""
    if ("+" in base or ".dev" in base) and base != change.target.release.base_version:
        yield Loss(f"whatever its base, SGLang {base}, has and {change.target.release.base_version} lacks", ADOPT)
    in_image = observed.facts.code.in_image if observed.facts.code else []
    image, container = change.target.release.image, observed.facts.container
    if in_image and container and not (image and image.pin == container.pin):
        yield Loss(f"what its image changes in {some(in_image)}", ADOPT)
    if location and location.copy_digest:
        if location.copy_digest != tree_digest(package_digests(open_wheel(change.target.release.base_wheel))):
            yield Loss(f"any changes in {location.package}, which has no record of them", ADOPT)
    elif observed.facts.code is None:
        yield Loss(
            f"any changes to its SGLang, which could not be read: {observed.why_missing('location', 'code')}", ADOPT
        )


def _code(change: Change, code: Code, lineage: Lineage | None) -> Iterator[Loss]:
    listed = change.target.release.files()
    unknown = []
    for path, digest in code.own_files.items():
        if digest == listed.get(path, {}).get("sha256"):
            continue
        patches = lineage.left_out(path, digest) if lineage else None
        if patches is None:
            unknown.append(path)
        yield from (_left_out(name, lineage) for name in patches or ())

    commits = code.checkout.commits if code.checkout else []
    new = [commit for commit in commits if not (lineage and commit.id in lineage.commits)]
    for commit in new:
        if files := [path for path in commit.files if path in unknown]:
            yield Loss(f"the commit {commit.label}, in {some(files)}", ADOPT)
    edited = {each.path for each in code.differences}
    rest = [path for path in unknown if path in edited or not any(path in commit.files for commit in new)]
    if change.observed.release and not change.observed.deployment and rest:
        yield Loss(f"the hand edits of {some(rest)}", "make a patch of them with dsv4ops patch edit")
    elif not change.observed.release and rest:
        yield Loss(f"the {'uncommitted changes to' if code.checkout else 'hand edits of'} {some(rest)}", ADOPT)
    elif present := [path for path in rest if code.own_files[path]]:
        copy = f"the host keeps a copy in {change.worker.settings.root}/set-aside"
        yield Loss(f"the hand edits of {some(present)}", f"make a patch of them with dsv4ops patch edit; {copy}")


def _settings(change: Change, launch: Launch) -> Iterator[Loss]:
    observed, settings, around = change.observed, change.worker.settings, launch.surroundings

    def loss(what: str, variable: str) -> Loss:
        return Loss(plain(what) or "", f"declare it in {variable}" if observed.release else ADOPT, variable)

    by_patches = {name for patch in observed.facts.patches for name in patch.env}
    for name in sorted(observed.given_env.keys() - change.target.env.keys() - by_patches):
        yield loss(f"the environment variable {name}", "dsv4_env")
    if "PATH" in observed.given_env.keys() & change.target.env.keys() and not observed.release:
        kept = change.target.env["PATH"].split(":")
        if folders := [folder for folder in dict.fromkeys(launch.env["PATH"].split(":")) if folder not in kept]:
            yield loss(f"{some(folders)} in PATH", "dsv4_env")
    wanted = flags.expected_flags(observed, launch)
    for dest, flag in launch.flags.items():
        if dest not in (*wanted, "config", "disaggregation_bootstrap_port"):
            yield loss(f"the flag {flag.name}", "dsv4_flags")

    prefix = masked_words(settings.launch_prefix, observed.salt)
    if around.prefix and not is_same_command(around.prefix[:1], prefix[:1]):
        yield loss(f"the launch prefix {shlex.join(around.prefix)}", "dsv4_launch_prefix")
    if around.before_start and not settings.before_start:
        yield loss(f"what runs before it starts: {some(around.before_start)}", "dsv4_before_start")
    for key in sorted(around.directives.keys() - settings.service.keys() - set(_GENEROUS)):
        yield loss(f"its script's {key}={around.directives[key]}", "dsv4_service")
    is_chosen = around.folder != "/" and not is_in_a_cache(settings.root, around.folder)
    if is_chosen and not (around.folder_holds_sglang or settings.working_folder):
        yield loss(f"the working folder {around.folder}", "dsv4_working_folder")
    for key in change.installation.dropped:
        yield Loss(f"its unit's {key}=", "declare it in dsv4_service")
    for line in around.uncarried:
        yield Loss(line, "if it matters, say it in dsv4_before_start, dsv4_env or dsv4_service")
