# The operator's image. Both images come from the repository's Dockerfile.
image:
  repository: envelope-operator
  # Empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The image of pipelines that name none in spec.spark.image.
engineImage:
  repository: envelope-engine
  tag: ""

# Each of these namespaces gets the drivers' service account. It must exist, and may not be the operator's own.
pipelineNamespaces: [default]

driver:
  serviceAccount: envelope-driver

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

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
