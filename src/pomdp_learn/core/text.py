"""Keeping users' text to a readable length."""


def shortened(text: str, most: int = 60) -> str:
    """At most `most` characters. The middle goes, as long labels often differ only at an end."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 3
    return f"{text[: most - 3 - tail]}...{text[-tail:]}"
