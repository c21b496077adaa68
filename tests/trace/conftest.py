from tests.encoding.conftest import tokenizer

__all__ = ["tokenizer"]
