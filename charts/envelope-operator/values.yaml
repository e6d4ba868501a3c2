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

# True, pipelines run in any namespace but the operator's own and those named kube-*. The operator takes its rights in
# each when the first pipeline appears there. False, it watches and has rights in pipelineNamespaces alone.
clusterWide: true
# Those of them that exist also get the drivers' shared account.
pipelineNamespaces: [default]
# The most runs that are active in one namespace. Others wait their turn. 0 sets no limit.
maxConcurrentRuns: 0

driver:
  # The shared account, for a cloud identity that needs a fixed name. It has no rights of its own.
  serviceAccount: envelope-driver
  # The other accounts that a pipeline may name in spec.spark.serviceAccount. "*" allows any.
  allowedServiceAccounts: []

# Defaults for every run. What a pipeline sets comes first.
runs:
  # Names of Secrets in the pipeline's namespace.
  imagePullSecrets: []
  # Of the Job or SparkApplication, such as kueue.x-k8s.io/queue-name.
  labels: {}
  annotations: {}
  # A pod template for drivers and executors alike, such as {spec: {nodeSelector: {pool: data}}}.
  template: {}
  # As in a pipeline's spec.spark: cores, memory, memoryOverhead and template.
  driver: {}
  executor: {}
  # Of the drivers' accounts, such as eks.amazonaws.com/role-arn.
  accountAnnotations: {}
  # False, each attempt has an account of its own. True, all use driver.serviceAccount, and may write each other's reports.
  sharedAccount: false
  # With a url, every run reports its lineage there.
  openLineage:
    url: ""
    # Of the jobs. Empty, each pipeline's own.
    namespace: ""
    # A Secret in the pipeline's namespace, whose key `apiKey` holds the token.
    secretName: ""

# The validating webhook, with which kubectl refuses an invalid manifest. While the operator is down, all pass.
admission:
  enabled: true
  # Only for an operator that runs outside the cluster, such as https://127.0.0.1:9443.
  url: ""

networkPolicy:
  # It lets in only the probes, the webhook's calls and scraping.
  enabled: false
  # Who may scrape port 9090, besides the release's own pods, as in a NetworkPolicy's `from`. Empty, anyone.
  metricsFrom: []
  # Rules that must cover DNS, the API server, SMTP and your webhooks. Empty, the operator may reach anything.
  egress: []

smtp:
  # A Secret in the operator's namespace whose key `url` holds, say, smtp://user:password@mail.example.com:587.
  # Without it, alerts wait and say so in the DQTarget's status.
  secretName: ""
  # Empty, the URL's user.
  from: ""
  # For OAuth 2, a Secret with the keys TOKEN_URL, CLIENT_ID and CLIENT_SECRET, and unless it is Microsoft 365, SCOPE.
  oauthSecretName: ""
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
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
