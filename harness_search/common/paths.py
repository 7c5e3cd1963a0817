"""Where this package and its bundled files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent
"""Holds `tasks/` and `harnesses/`: inside an installed wheel, or the checkout itself."""
