format: 1
base:
  git: https://git.example/sglang
  ref: v1.0
components:
  sgl-kernel:
    build: make build
    env: {MAX_JOBS: "32"}
    timeout: 7200
  my-ops:
    source: extras/my-ops
    inputs: [extras/include]
