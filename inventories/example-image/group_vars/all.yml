---
# docs/containers.md explains these. They have not run on a GPU, nor with the official image itself.
ansible_user: ops

# Pull the image, then make it the stack's base, which pins its digest in stack.lock:
#   dsv4ops provision
#   dsv4ops patch rebase image:lmsysorg/sglang:v0.5.13.post1
dsv4_stack: sglang-0.5.13
dsv4_image: lmsysorg/sglang:v0.5.13.post1

# The options of `docker run`. With no --network and no --publish, it shares the host's network.
dsv4_container_args:
  - --gpus all
  - --ipc host
  - --ulimit memlock=-1
  - --volume /srv/models:/srv/models:ro
  # Between machines, over InfiniBand:
  - --device /dev/infiniband
  - --cap-add IPC_LOCK

dsv4_model_path: /srv/models/DeepSeek-V4-Flash  # as the container sees it
dsv4_model_name: deepseek-v4-flash
dsv4_gpu_model: B200

dsv4_env:
  HF_HUB_OFFLINE: 1
dsv4_flags:
  trust-remote-code: true
  tp-size: 4  # of the whole worker, so two cards on each of two nodes
  reasoning-parser: deepseek-v4
  tool-call-parser: deepseekv4
  enable-metrics: true

dsv4_start_timeout: 2400  # a release's first start compiles its kernels
