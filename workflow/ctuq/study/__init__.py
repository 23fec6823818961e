"""A study folder: its settings, receipts and formats, and the one reader of it."""
