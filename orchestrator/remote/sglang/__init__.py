"""Asking SGLang: its settings, its prompts, its health, and requests through it."""
