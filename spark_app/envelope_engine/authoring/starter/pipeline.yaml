# yaml-language-server: $schema=schemas/manifest.json
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata:
  name: rides
spec:
  parameters:
    data: data/rides.csv
  steps:
    # Each step is a table for later steps.
    rides:
      input: {type: filesystem, format: csv, header: true, infer-schema: true, path: "${data}"}
      # If a check fails, nothing is published, unless it says `blocking: false`.
      checks:
        - rows: {min: 1}
        - unique: ride_id
        - not_null: minutes
          blocking: false
          description: A ride with no duration is a bike that was not returned.
    finished:
      sql: SELECT * FROM rides WHERE minutes IS NOT NULL
    by_station:
      sql: |
        SELECT station, COUNT(*) AS rides, ROUND(AVG(minutes), 1) AS minutes
        FROM finished
        GROUP BY station
        ORDER BY station
      planner: {type: overwrite}
      output: {type: filesystem, format: csv, header: true, path: out/by_station}
---
apiVersion: envelope.dev/v1alpha1
kind: DQTarget
metadata:
  name: rides-quality
spec:
  pipelineRef: {name: rides}
  type: SYSTEM
  checkList: ["*"]
  # mailingList: [data-team@example.com]
  config: {path: out/quality, savemode: overwrite, html: true}
