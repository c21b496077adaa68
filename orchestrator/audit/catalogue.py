"""The id of every kind of finding. docs/audit.md explains each."""

_KINDS = {
    "env": "added missing changed not-restarted file-changed service container flag-added flag-missing flag-changed "
    "flag-overridden sampling typo unknown renamed removed unparsable overridden "
    "unit process model-loaded host admin-call",
    "logging": "requests requests-at-run-time requests-at-restart dump-at-run-time sink blind-spot residue "
    "key-in-argv key-in-log capture",
    "encoding": "deviation deliberate workers-disagree vectors no-vectors no-encoder other-model "
    "lost-on-the-way api-not-served",
    "reply": "misread no-parser not-applicable",
    "code": "modified missing extra manifest shadowed stale-process plugin behind commit image-moved in-image hook "
    "bytecode package dependency changed library model file no-record",
    "fleet": "down unhealthy restart-loop restarted port-taken mismatch mixed-releases not-in-router stranger "
    "router-entry router-unit router-commands gpu gpu-undeclared in-rollout unfinished-rollout rival-container "
    "nodes-differ not-enabled would-not-start other-server router-launch no-record partner-unreachable",
    "verify": "context consistency burst not-applicable",
}
VERIFY = "verify"
CHECKS = tuple(check for check in _KINDS if check != VERIFY)
"""Those that run unasked."""
FINDINGS = tuple(f"{check}.{kind}" for check, kinds in _KINDS.items() for kind in kinds.split())

REPAIRABLE = (
    *("env.added", "env.missing", "env.changed", "env.not-restarted", "env.service", "env.container"),
    *("env.flag-added", "env.flag-missing", "env.flag-changed"),
    *("code.modified", "code.missing", "code.extra", "code.manifest", "code.shadowed", "code.stale-process"),
    *("env.process", "env.model-loaded", "code.bytecode", "fleet.not-enabled"),
    *("logging.requests-at-run-time", "logging.dump-at-run-time"),
)
"""What a fresh start from a freshly staged deployment would not have."""
