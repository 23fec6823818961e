"""From files and arrays to measured slices, their patients and a study's splits."""
