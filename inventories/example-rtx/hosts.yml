---
# RTX PRO 6000 machines with eight cards each: four for prefill and four for decode.
# With rtx-01 alone this is a one-machine fleet, where every rollout needs --allow-downtime.
prefill:
  hosts:
    rtx-01.gpu.example:
    rtx-02.gpu.example:
decode:
  hosts:
    rtx-01.gpu.example:
    rtx-02.gpu.example:
    rtx-03.gpu.example:
    # A second worker of one role on a machine is an alias of it: see host_vars/.
    rtx-03-b.gpu.example:
router:
  hosts:
    rtx-01.gpu.example:
