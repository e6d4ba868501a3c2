# Run it from the repository's root: envelope run examples/orders
# The orders are made up. Two have no email address, so one check fails and shows what an alert is.
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata:
  name: orders
  labels: {team: sales}
spec:
  parameters:
    data: examples/orders/orders.csv
    since: "2026-01-01"
  steps:
    orders:
      input: {type: filesystem, format: csv, header: true, infer-schema: true, path: "${data}"}
    revenue:
      sql: |
        SELECT region, COUNT(*) AS orders, ROUND(SUM(quantity * unit_price), 2) AS revenue
        FROM orders
        WHERE ordered_on >= '${since}'
        GROUP BY region
        ORDER BY revenue DESC
      print.data.enabled: true
      planner: {type: overwrite}
      output: {type: filesystem, format: parquet, path: out/revenue}
  quality:
    metrics:
      - {id: order_count, name: ROW_COUNT, config: {file: orders}}
      - {id: missing_emails, name: NULL_VALUES, config: {file: orders, columns: [email]}}
      - {id: average_quantity, name: AVG_NUMBER, config: {file: orders, columns: [quantity]}}
    checks:
      - id: has_orders
        type: snapshot
        subtype: GREATER_THAN
        blocking: true
        config: {metrics: [order_count], params: {threshold: 0}}
      - id: plausible_quantities
        type: snapshot
        subtype: LESS_THAN
        config: {metrics: [average_quantity], params: {threshold: 50}}
      - id: everyone_has_email
        description: Receipts go out by email.
        type: snapshot
        subtype: EQUAL_TO
        config: {metrics: [missing_emails], params: {threshold: 0}}
---
apiVersion: envelope.dev/v1alpha1
kind: DQTarget
metadata:
  name: sales-alerts
spec:
  pipelineSelector: {matchLabels: {team: sales}}
  type: SYSTEM
  checkList: [has_orders, plausible_quantities, everyone_has_email]
  mailingList: [sales-data@example.com]
  config: {fileFormat: csv, path: out/quality}
