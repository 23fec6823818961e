# Snakemake finds this beside the Snakefile. ctuq's receipts decide which jobs are due, and it has its own lock.
rerun-triggers: [mtime]  # the one that cannot be switched off; Plan.inputs says how it is used
ignore-incomplete: true
nolock: true
