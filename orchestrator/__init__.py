"""dsv4ops: patch, roll out and audit SGLang fleets that serve DeepSeek-V4-Flash."""
