base: {pypi: "sglang==0.5.13.post1"}
