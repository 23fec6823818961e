# The account and the partitions are the settings cluster.*.
executor: slurm
jobs: 100
retries: 2
slurm-requeue: true  # the plug-in never resubmits a preempted job, so SLURM must be free to
latency-wait: 60
keep-going: true
show-failed-logs: true  # a failed job's message is in its log
