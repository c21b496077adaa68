"""The GPUs, against what is declared."""

from collections.abc import Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, gap
from orchestrator.observe.observation import WorkerObservation


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    settings, gpus = observed.worker.settings, observed.facts.gpus
    model, capability, driver = settings.gpu_model, settings.gpu_compute_cap, settings.gpu_driver
    if not (model or capability or driver):
        yield Finding("fleet.gpu-undeclared", "info", "gpu", "no GPU is declared, so none was compared")
    elif gpus is None:
        yield gap(observed, "fleet", "gpus")
    elif not gpus:
        yield Finding("fleet.gpu", "fail", "gpu", "a GPU is declared, but nvidia-smi is missing or lists none")
    else:
        # "B200" names "NVIDIA B200" but not "NVIDIA GB200"; driver "580" is any 580.x.
        odd = {
            "model": (model, {gpu.name for gpu in gpus if f" {model} ".lower() not in f" {gpu.name} ".lower()}),
            "compute capability": (capability, {gpu.compute_cap for gpu in gpus} - {capability}),
            "driver": (driver, {gpu.driver for gpu in gpus if not f"{gpu.driver}.".startswith(f"{driver}.")}),
        }
        for subject, (wanted, found) in odd.items():
            if wanted and found:
                actual = ", ".join(sorted(found))
                message = f'the GPU {subject} is "{actual}", declared "{wanted}"'
                yield Finding("fleet.gpu", "fail", subject, message, "correct the host or dsv4_gpu_*", wanted, actual)
