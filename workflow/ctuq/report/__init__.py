"""The report of a study, made from study.json, tables/, summary/ and the figures."""

from ctuq.report.overview import headline

__all__ = ["headline"]
