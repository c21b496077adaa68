format: 1
base: {wheel: sglang-0.5.13.post1-py3-none-any.whl}
