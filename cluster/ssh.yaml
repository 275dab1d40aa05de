# Hosts that you can log in to without a password. Needs the ssh extra here, and dpfci on every host.
# Each host must be in ~/.ssh/known_hosts: log in to it once. Traffic uses TLS, with a key that is kept in
# your home folder on each host during the run.
class: distributed.SSHCluster
options:
  hosts:
    - node1.example.org   # the scheduler
    - node1.example.org   # the workers, each with a thread for each core
    - node2.example.org
  remote_python: /opt/dpfci/bin/python
  # connect_options: {username: me, port: 22}
  # worker_options: {nthreads: 8}
