# Workers as SLURM jobs; the scheduler runs inside dpfci. Needs the jobqueue extra.
# A job that reaches its time limit is submitted again.
# Traffic uses TLS, with a key that is kept in your home folder during the run.
class: dask_jobqueue.SLURMCluster
options:
  cores: 16               # of each job
  processes: 1            # its threads share one copy of the data
  memory: 32GB
  walltime: "08:00:00"    # quoted, or YAML reads it as a number
  log_directory: dpfci-logs
  # queue: compute
  # account: my-project
  # interface: ib0                        # the network between the nodes
  # shared_temp_directory: /scratch/me    # for the key, if the nodes cannot see your home
scale:
  jobs: 4
