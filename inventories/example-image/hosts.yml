---
# Two replicas from SGLang's official image, behind a router. The second spans two machines: see host_vars/.
unified:
  hosts:
    gpu-01.gpu.example:
    gpu-02.gpu.example:
    gpu-03.gpu.example:
router:
  hosts:
    front-01.gpu.example:
