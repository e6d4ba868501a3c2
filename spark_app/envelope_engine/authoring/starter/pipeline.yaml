# yaml-language-server: $schema=schemas/manifest.json
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata:
  name: rides
spec:
  parameters:
    data: data/rides.csv
  steps:
    # Each step is a table for the steps that depend on it.
    rides:
      input: {type: filesystem, format: csv, header: true, infer-schema: true, path: "${data}"}
    finished:
      dependencies: [rides]
      deriver:
        type: sql
        query.literal: SELECT * FROM rides WHERE minutes IS NOT NULL
    by_station:
      dependencies: [finished]
      deriver:
        type: sql
        query.literal: |
          SELECT station, COUNT(*) AS rides, ROUND(AVG(minutes), 1) AS minutes
          FROM finished
          GROUP BY station
          ORDER BY station
      planner: {type: overwrite}
      output: {type: filesystem, format: csv, header: true, path: out/by_station}
  quality:
    history.path: out/history
    metrics:
      - {id: ride_count, name: ROW_COUNT, config: {file: rides}}
      - {id: unfinished, name: NULL_VALUES, config: {file: rides, columns: [minutes], keyFields: [ride_id, station]}}
    checks:
      # If a blocking check fails, nothing is published.
      - id: has_rides
        type: snapshot
        subtype: GREATER_THAN
        blocking: true
        config: {metrics: [ride_count], params: {threshold: 0}}
      - id: few_unfinished
        description: A ride with no duration is a bike that was not returned.
        type: snapshot
        subtype: LESS_THAN
        config: {metrics: [unfinished], params: {threshold: 3}}
---
apiVersion: envelope.dev/v1alpha1
kind: DQTarget
metadata:
  name: rides-quality
spec:
  pipelineRef: {name: rides}
  type: SYSTEM
  checkList: [has_rides, few_unfinished]
  # mailingList: [data-team@example.com]
  config: {path: out/quality, savemode: overwrite, html: true}
