"""Running a study. `ctuq run` goes through these modules in turn:

request     checks the settings and the folder. `redraw` tells whether the stored tables are enough.
listing     has Snakemake plan the targets, while each rule notes its job through `plan`.
staleness   compares each job with its receipt, which holds the `versions` that made its files.
schedule    holds the folder (`ownership`), and names the due jobs in a file.
launcher    starts Snakemake. `snakefile` then makes the `preflight` checks, and the due jobs run.
steps       runs one job, and leaves its receipt. A training first looks for its checkpoint (`resuming`).
"""
