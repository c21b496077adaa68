format: 1
waivers:
  - id: logging.requests
    hosts: [decode2]
    subject: request log
    reason: chasing the forgotten turn
    expires: 2030-01-31
  - id: env.*
    hosts: ["decode*", prefill2]
    subject: STRAY
    reason: left by a profiling run
    expires: 2099-12-31
  - id: code.modified
    reason: a hot fix, until the next release
    expires: 2020-01-31
