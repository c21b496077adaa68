class EnvBool:
    def __init__(self, default):
        self.default = default


class Envs:
    SGLANG_DSA_FUSE_TOPK = EnvBool(True)
