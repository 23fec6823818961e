"""What the Snakefile works out before any job starts. Imports neither torch nor ASTRA."""
