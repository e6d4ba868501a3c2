# Debezium's changes of a PostgreSQL table, into a Type 2 dimension. See docs/streaming.md for how to run it.
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata: {name: debezium}
spec:
  parameters: {brokers: "localhost:9092", trigger: continuous}
  application: {trigger: "${trigger}"}
  steps:
    customers:
      input:
        type: kafka
        brokers: ${brokers}
        topics: [shop.public.customers]
        skip-tombstones: true
        translator:
          type: debezium
          keep-placeholders: true
          schema: {type: flat, field.names: [id, city, credit, notes], field.types: [long, string, "decimal(20,2)", string]}
      planner:
        type: history
        fields.key: [id]
        fields.timestamp: [_changed]
        fields.sequence: [_lsn]
        delete.when: _op = 'd'
        unchanged.value: __debezium_unavailable_value
        time.model.event.type: timestamp
        fields.effective.from: [valid_from]
        fields.effective.to: [valid_to]
      output: {type: delta, path: out/customers}

    # A change that cannot be read would leave the table wrong, so it stops the stream.
    unreadable:
      sql: SELECT * FROM customers_errored
      checks: [{rows: {max: 0}}]
