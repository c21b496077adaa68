---
# B200 machines, one worker each. Copy this folder to a name of your own: cp -r inventories/example inventories/prod
# inventories/example-rtx has RTX PRO 6000 machines, and a machine with both roles.
prefill:
  hosts:
    b200-01.gpu.example:
    b200-02.gpu.example:
decode:
  hosts:
    b200-03.gpu.example:
    b200-04.gpu.example:
    b200-05.gpu.example:
router:
  hosts:
    front-01.gpu.example:

# Optional: the pair that --canary tries first.
canary:
  hosts:
    b200-01.gpu.example:
    b200-03.gpu.example:

# Optional: where the compiled kernels of a git base are built.
# builder:
#   hosts:
#     build-01.gpu.example:
