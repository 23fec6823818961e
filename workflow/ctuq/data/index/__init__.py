"""The table of the slices in a folder of scans."""
