"""The report of a study, made from study.json, tables/, summary/ and the figures."""
