"""Methods side by side: a table, a figure and a page."""

from invkit.report.comparison import Comparison, compare, save_report

__all__ = ["Comparison", "compare", "save_report"]
