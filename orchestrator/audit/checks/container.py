"""A worker's container: its image, its options, and what hooks into its Python."""

from collections.abc import Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, gap
from orchestrator.fleet import declared
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.containers import options
from orchestrator.remote.containers.image import is_pinned
from orchestrator.remote.facts import ContainerFacts
from orchestrator.remote.masking import PLACEHOLDER, mask
from orchestrator.wording import count, some


def check_launch(observed: WorkerObservation) -> Iterator[Finding]:
    """A hand-run container is held only to what is declared. What else it has, a rollout's plan names."""
    settings, container = observed.worker.settings, observed.facts.container
    if observed.facts.launch is None or not observed.worker.is_declared:
        return
    if container is None:
        if settings.image:
            yield _drift("the image", settings.image, None)
        return
    if settings.image is None:
        if container.is_ours:
            yield _drift("the image", None, container.pin)
        return
    if is_pinned(settings.image) and settings.image in container.other_images and not _is_built_in(observed):
        yield _drift("the image", settings.image, container.pin)
    if settings.container_engine != container.engine:
        yield _drift("the engine", settings.container_engine, container.engine)
    wanted, live = wanted_options(observed), live_options(container)
    for subject in dict.fromkeys([*wanted, *(live if container.is_ours else ())]):
        if wanted.get(subject) != live.get(subject):
            yield _drift(subject, wanted.get(subject), live.get(subject))


def wanted_options(observed: WorkerObservation) -> dict[str, str]:
    """By subject."""
    given = [option for option in declared.container_options(observed.worker) if PLACEHOLDER not in option]
    return _by_subject([mask("", option, observed.salt) for option in given])


def live_options(container: ContainerFacts) -> dict[str, str]:
    return _by_subject(container.options)


def _by_subject(given: list[str]) -> dict[str, str]:
    return {options.subject_of(option): options.canonical(option) for option in given if option.startswith("--")}


def _is_built_in(observed: WorkerObservation) -> bool:
    """Its image is the declared one with a release on top, which the code check knows by its manifest."""
    return bool(observed.release and not observed.deployment)


def _drift(subject: str, wanted: str | None, actual: str | None) -> Finding:
    message = f"{subject} is {quoted(actual)}, declared {quoted(wanted)}"
    fix = "roll out, or change dsv4_image or dsv4_container_args"
    return Finding("env.container", "fail", subject, message, fix, plain(wanted), plain(actual))


def check_code(observed: WorkerObservation) -> Iterator[Finding]:
    container, code = observed.facts.container, observed.facts.code
    if container is None:
        return
    for reference, pin in container.other_images.items():
        if not is_pinned(reference) and (reference == container.reference or not _is_built_in(observed)):
            now = f"names {pin}" if pin != reference else "is not on this host"
            message = f"{reference} {now}, and the container {container.name} runs {container.pin}"
            fix = f"to stay, tag that image again; to move, run dsv4ops patch rebase image:{reference} and roll out"
            yield Finding("code.image-moved", "fail", reference, message, fix, container.pin, pin)
    for path, origin in container.hooks.items():
        message = f"{path} runs in each of its Pythons, and can change SGLang with no file to show for it"
        fix = "make a patch of what it does, and remove it; or waive this finding"
        yield Finding("code.hook", "warn", path, message, fix, source=origin)
    if code and code.in_image:
        message = f"the image itself changes {count(len(code.in_image), 'file')} of the SGLang that it cloned"
        fix = "to bisect those changes, keep them as patches on the image that it was built from"
        yield Finding("code.in-image", "warn", "image", message, fix, detail=some(code.in_image, 20))


def check_rivals(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    if "rivals" in observed.facts.unread:
        yield gap(observed, "fleet", "rivals")
    engine = observed.worker.settings.container_engine
    for name in observed.facts.rivals:
        message = f"the container {name} is set to serve on its port too, and runs or would start at a reboot"
        fix = f"{engine} update --restart=no {name}; {engine} stop {name}"
        yield Finding("fleet.rival-container", "fail", name, message, fix)
