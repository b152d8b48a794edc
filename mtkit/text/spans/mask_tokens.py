"""The plain ASCII words that a model sees in place of protected spans."""


def mask_token(index: int, style: int = 0) -> str:
    """The mask token for a sentence's span number `index`, counted from 0: X1, X2, and so on.

    Models are trained on style 0. Style 1, a number such as 417, is for a second attempt.
    """
    return f"X{index + 1}" if style == 0 else f"{index + 41}7"
