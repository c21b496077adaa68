"""The lab and the demo."""
