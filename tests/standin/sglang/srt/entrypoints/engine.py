import os


def _set_envs_and_config():
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "8"
