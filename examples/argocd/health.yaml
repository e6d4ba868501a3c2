# Teaches Argo CD the health of all three kinds:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd/health.yaml
data:
  resource.customizations.health.envelope.dev_EnvelopePipeline: &health |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local holds, conditions = {}, status.conditions or {}
    for index = 1, #conditions do
      holds[conditions[index].type] = conditions[index].status == "True"
    end
    local health = "Progressing"
    if holds.Stalled or holds.OnTime == false or status.phase == "Failed" or status.phase == "Blocked" then
      health = "Degraded"
    elseif status.phase == "Suspended" then
      health = "Suspended"
    elseif holds.Ready then
      health = "Healthy"
    end
    return {status = health, message = status.message}
  resource.customizations.health.envelope.dev_DQTarget: *health
  resource.customizations.health.envelope.dev_EnvelopeRun: *health
