"""report.html: one template, one style sheet and one script, filled from what each result's `view` says."""

from indzoo.results.page.page import Page
from indzoo.results.page.section import Filmed, Section

__all__ = ["Filmed", "Page", "Section"]
