"""A setting's value in words, for the name of a point or an option."""

import json


def spelled(value: object) -> str:
    """As `--set` would take it.

    >>> spelled("400 Gb/s"), spelled(None), spelled(True), spelled({"shape": [4, 4]})
    ('400 Gb/s', 'null', 'true', '{shape: [4, 4]}')
    """
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
