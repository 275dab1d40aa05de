# Worker processes on this machine, on loopback and with TLS.
#   dpfci mine FILE --min-support 1% --cluster cluster/local.yaml
# Threads, the default, are a little faster; this is for trying things out.
class: distributed.LocalCluster
options:                  # the class's own arguments
  n_workers: 0
  threads_per_worker: 1
scale:                    # the arguments of its scale()
  n: 2
