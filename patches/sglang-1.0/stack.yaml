format: 1
base:
  pypi: "sglang==1.0.1"
