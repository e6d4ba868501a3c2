apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata: {name: stock}
spec:
  steps:
    stock:
      deriver: {type: sql, query.literal: "SELECT '${item}' AS item, 4 AS amount"}
      planner: {type: overwrite}
      output: {type: filesystem, format: csv, header: true, path: latest}
    log:
      dependencies: [stock]
      deriver: {type: sql, query.literal: SELECT * FROM stock}
      planner: {type: append}
      output: {type: filesystem, format: parquet, path: log}
    in_delta:
      dependencies: [stock]
      deriver: {type: sql, query.literal: SELECT * FROM stock}
      planner: {type: append}
      output: {type: delta, path: table}
    in_sqlite:
      dependencies: [stock]
      deriver: {type: sql, query.literal: SELECT * FROM stock}
      planner: {type: append}
      output: {type: jdbc, url: "jdbc:sqlite:data.db", tablename: t}
  quality:
    history.path: history
    metrics: [{id: amount, name: MAX_NUMBER, config: {file: stock, columns: [amount]}}]
    checks:
      - {id: usual, type: trend, subtype: AVERAGE_BOUND_FULL_CHECK,
         config: {metrics: [amount], rule: record, params: {threshold: 0, timewindow: 1}}}
