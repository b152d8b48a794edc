"""The plain ASCII words that a model sees in place of protected spans."""

STYLES = 3


def stand_in(index: int, style: int = 0) -> str:
    """The stand-in for a sentence's span number `index`, counted from 0: X1, X2, and so on.

    Models are trained on style 0. The others are for a second attempt: a number, and a longer code.
    """
    if style == 0:
        return f"X{index + 1}"
    if style == 1:
        return f"{index + 41}7"
    return f"ZX{index + 1}"
