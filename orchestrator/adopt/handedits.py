"""What people changed in the SGLang that pip installed."""

import base64
from collections import Counter
from dataclasses import dataclass, field

from orchestrator.fleet.agreement import running_version
from orchestrator.fleet.fleet import Fleet
from orchestrator.observe.observation import FleetObservation


@dataclass
class HandEdits:
    base_version: str
    files: dict[str, bytes | None] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_edits(observation: FleetObservation, fleet: Fleet) -> HandEdits:
    versions = {observed.worker: str(running_version(observed.facts)) for observed in observation.workers}
    found = HandEdits(Counter(versions.values()).most_common(1)[0][0])
    edited = {}
    for observed in observation.workers:
        facts, name = observed.facts, observed.worker.name
        if facts.code is None or facts.location is None or facts.location.package != facts.code.expected_package:
            found.notes.append(f"{name}: hand edits were not looked for: it does not run the SGLang of a pip install")
        elif versions[observed.worker] != found.base_version:
            found.notes.append(
                f"{name} runs SGLang {versions[observed.worker]}, not {found.base_version}, and was passed over"
            )
        elif facts.code.differences and facts.location.installed:
            edited[observed.worker] = facts.location.installed
    copies = fleet.clock.each(edited, lambda worker: fleet.hosts.edited_files(worker, edited[worker]))
    for path in sorted({path for files in copies.values() for path in files}):
        forms = Counter(files[path] for files in copies.values() if path in files)
        usual = forms.most_common(1)[0][0]
        found.files[path] = None if usual is None else base64.b64decode(usual)
        if others := [worker.name for worker, files in copies.items() if files.get(path, usual) != usual]:
            found.notes.append(f"{path} is edited in another way on {', '.join(others)}; that form was NOT saved")
    found.hosts = [worker.name for worker, files in copies.items() if files]
    return found
