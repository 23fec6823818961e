"""Chest CT. Only this package knows Hounsfield units, lungs or bone."""
