"""Lets SGLang import on a CPU-only runtime. A .pth file loads it, so it needs nothing on PYTHONPATH."""

import sys
import types

# PyPI's torchvision registers operators that a CPU torch does not have.
sys.modules["torchvision._meta_registrations"] = types.ModuleType("torchvision._meta_registrations")
