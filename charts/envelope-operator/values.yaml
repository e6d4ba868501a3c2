# The operator's image. Both images come from the repository's Dockerfile.
image:
  repository: envelope-operator
  # Empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the operator's namespace.
  pullSecrets: []

# The image of pipelines that name none in spec.spark.image.
engineImage:
  repository: envelope-engine
  tag: ""

# Each of these namespaces gets the Spark drivers' service account. It must exist, and may not be the operator's own.
pipelineNamespaces: [default]
# True, the operator watches every namespace. False, it watches and has rights in pipelineNamespaces alone.
clusterWide: true
# The most runs that are active in one namespace. Others wait their turn. 0 sets no limit.
maxConcurrentRuns: 0

driver:
  serviceAccount: envelope-driver
  # The other accounts that a pipeline may name in spec.spark.serviceAccount. "*" allows any.
  allowedServiceAccounts: []

smtp:
  # A Secret in the operator's namespace whose key `url` holds, say, smtp://user:password@mail.example.com:587.
  # Without it, alerts wait and say so in the DQTarget's status.
  secretName: ""
  from: envelope@example.com
  # Mail goes only to these domains. Empty, to any.
  allowedDomains: []

webhooks:
  # A Secret in the operator's namespace. Each key is a name for a DQTarget's webhook.name, and holds its URL.
  secretName: ""

crds:
  # They are upgraded with the chart, and stay after an uninstall.
  install: true

rbac:
  # Whoever has Kubernetes' role view may read pipelines and targets, and whoever has edit or admin may change them.
  aggregate: true

# One replica acts, and the others stand by. With more than one, a disruption budget keeps one running.
replicas: 2
# DEBUG, INFO or WARNING. The log is JSON.
logLevel: INFO

metrics:
  # Both need the Prometheus operator's CRDs. The Service for port 9090 is always there.
  serviceMonitor: false
  prometheusRule: false
  # For both, so that your Prometheus selects them.
  labels: {}

# The rest is for the operator's own pods, as in any pod.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
