"""The networks, and where their parameters come from."""

from typing import Any

Params = dict[str, Any]
