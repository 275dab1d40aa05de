# Pods made by the Dask operator (https://kubernetes.dask.org). Needs the kubernetes extra, and an image
# built from cluster/Dockerfile.
class: dask_kubernetes.operator.KubeCluster
options:
  image: registry.example.org/dpfci:0.1.0
  n_workers: 4
  resources:
    requests: {cpu: "8", memory: 16Gi}
    limits: {cpu: "8", memory: 16Gi}
  worker_command: dask worker
  scheduler_service_type: ClusterIP   # reached from here by port forwarding
  shutdown_on_close: true
  idle_timeout: 3600                  # seconds; removes the pods if dpfci is killed outright
  # KubeCluster cannot use TLS, so any pod that reaches these can run code in them. dpfci refuses to
  # start until you have closed the namespace, by a NetworkPolicy or a service mesh, and said so:
  # security: false
