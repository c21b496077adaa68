"""The routers that dsv4ops can drive."""
