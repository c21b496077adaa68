"""A registry in the shape of SGLang's."""


class EnvStr:
    def __init__(self, default, deprecated_name=None):
        self.default = default


class EnvBool(EnvStr):
    SPELLINGS = (["true", "1", "yes", "y"], ["false", "0", "no", "n"])


EnvInt = EnvFloat = EnvBoolWithAlias = EnvStr
REMOVED_ENVS = {"SGLANG_OLD_SCHEDULER": "pass --schedule-policy"}


class Envs:
    SGLANG_USE_CPU_ENGINE = EnvBool(False)
    SGLANG_HOST_IP = EnvStr("")
    SGLANG_DISABLED_MODEL_ARCHS = EnvStr("")
    SGLANG_DEFAULT_THINKING = EnvBool(False)
    SGLANG_DSV4_REASONING_EFFORT = EnvStr("")
    SGLANG_REQ_WAITING_TIMEOUT = EnvFloat(-1)
    SGLANG_KERNEL_API_LOGLEVEL = EnvInt(0)
    SGLANG_CUDA_COREDUMP = EnvBool(False)
    SGLANG_LOG_REQUEST_HEADERS = EnvStr("")
    SGLANG_PLUGINS = EnvStr("")
    SGLANG_DSA_FUSE_TOPK = EnvBoolWithAlias(True, deprecated_name="SGLANG_NSA_FUSE_TOPK")
