"""Methods side by side: a table and a figure."""

from invkit.report.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
