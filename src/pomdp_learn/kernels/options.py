"""The settings that change kernels' machine code. Both are for testing, and read at import.

NUMBA_BOUNDSCHECK=1 makes an index out of range raise IndexError.
POMDP_LEARN_LANES is the number of floats that one vector instruction handles.
"""

import os

import numba

BOUNDS_CHECKED = bool(numba.config.BOUNDSCHECK)

_WIDTHS = ("4", "8", "16", "32")
if (_width := os.environ.get("POMDP_LEARN_LANES") or "16") not in _WIDTHS:
    raise ValueError(f"POMDP_LEARN_LANES must be one of {', '.join(_WIDTHS)}, not {_width!r}")
LANES = int(_width)
