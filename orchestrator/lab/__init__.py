"""The local test fleet: real systemd hosts in namespaces, serving real SGLang on the CPU."""
