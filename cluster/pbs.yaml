# Workers as PBS jobs; the scheduler runs inside dpfci. Needs the jobqueue extra.
# Traffic uses TLS, with a key that is kept in your home folder during the run.
class: dask_jobqueue.PBSCluster
options:
  cores: 16               # of each job
  processes: 1            # its threads share one copy of the data
  memory: 32GB
  walltime: "08:00:00"    # quoted, or YAML reads it as a number
  log_directory: dpfci-logs
  # queue: workq
  # account: my-project
  # resource_spec: select=1:ncpus=16:mem=32GB
scale:
  jobs: 4
