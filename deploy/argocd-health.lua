-- An Argo CD health check for StreamJob, MaskingRule and Savepoint. Argo CD provides `obj`.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "the operator has not seen this generation yet"}
end

local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
if status.phase == "Suspended" then
  health.Ready = "Suspended"
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.status == "True" and health[condition.type] then
    return {status = health[condition.type], message = condition.message}
  end
end
return {status = "Progressing", message = "it has no conditions yet"}
