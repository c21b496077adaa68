---
# This host leads, and is the one that the router knows. docs/nodes.md says what the others are given.
dsv4_nodes: [gpu-03.gpu.example]
