"""Where the workers run: in this process, on a Ray of the run's own, on a cluster, or in a job."""
