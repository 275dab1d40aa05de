# Workers as Grid Engine jobs; the scheduler runs inside dpfci. Needs the jobqueue extra.
# A job that reaches its time limit is submitted again.
# Traffic uses TLS, with a key that is kept in your home folder during the run.
class: dask_jobqueue.SGECluster
options:
  cores: 16               # of each job
  processes: 1            # its threads share one copy of the data
  memory: 32GB
  walltime: "08:00:00"    # quoted, or YAML reads it as a number
  log_directory: dpfci-logs
  # Grid Engine does not reserve what `cores` and `memory` say. Your site has its own names for these:
  job_extra_directives: ["-pe smp 16"]
  # resource_spec: h_vmem=2G              # for each core
  # queue: all.q
  # project: my-project
  # interface: ib0                        # the network between the nodes
  # shared_temp_directory: /scratch/me    # for the key, if the nodes cannot see your home
scale:
  jobs: 4
