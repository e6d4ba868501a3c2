# A nightly load. See docs/warehouse.md for how to run it.
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata: {name: warehouse}
spec:
  steps:
    # A change feed from PostgreSQL, into a Type 2 dimension.
    customers:
      input:
        type: jdbc
        url: ${SHOP_URL}
        tablename: customer_changes
        incremental: {column: changed_at, lookback: 10m}
      planner:
        type: history
        fields.key: [id]
        fields.timestamp: [changed_at]
        fields.sequence: [lsn]
        delete.when: op = 'D'
        time.model.event.type: timestamp
        fields.effective.from: [valid_from]
        fields.effective.to: [valid_to]
        field.surrogate.key: customer_key
      output: {type: delta, path: out/lake/customers, evolve: true}

    sales:
      input: {type: filesystem, format: csv, header: true, infer-schema: true, path: "out/landing/${logical_date}.csv.gz"}

    # Each sale, with the customer as they were then. Running a day again replaces that day.
    facts:
      sql: |
        SELECT s.*, to_date(s.sold_at) AS day, c.customer_key, c.city
        FROM sales s LEFT JOIN customers_result c
          ON c.id = s.customer AND s.sold_at BETWEEN c.valid_from AND c.valid_to
      planner: {type: overwrite, where: "day = '${logical_date}'"}
      output: {type: delta, path: out/lake/facts, partition.by: [day], evolve: true}

    revenue:
      sql: SELECT day, city, sum(cents) AS cents FROM facts GROUP BY day, city
      planner: {type: overwrite, where: "day = '${logical_date}'"}
      output: {type: jdbc, url: "${SHOP_URL}", tablename: revenue}

  quality:
    history.path: out/history
    loadChecks:
      - {id: delivered, type: EXIST, source: sales, option: true, blocking: true}
    metrics:
      - {id: sales, name: ROW_COUNT, config: {file: sales}}
    checks:
      - {id: usual_volume, type: trend, subtype: AVERAGE_BOUND_FULL_CHECK, blocking: true,
         config: {metrics: [sales], rule: record, params: {threshold: 0.3, timewindow: 7}}}
