# A made-up bookshop: five models in `models/`, and twenty checks. Run it from the repository's root.
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata:
  name: bookshop
spec:
  parameters:
    data: examples/bookshop/data
    out: out/bookshop
    volume: /bookshop
  sql.folder: models
  steps:
    books:
      input: &csv
        type: filesystem
        format: csv
        header: true
        infer-schema: true
        path: ${data}/books.csv
      checks:
        - unique: book_id
        - every_row: price > 0
    raw_customers:
      input:
        <<: *csv
        path: ${data}/customers.csv
    raw_orders:
      input:
        <<: *csv
        path: ${data}/orders.csv
    ledger:
      input:
        <<: *csv
        path: ${data}/ledger.csv
    customers:
      checks:
        - unique: customer_id
        - unique: email
        - not_null: customer_id
        - every_row: email LIKE '%@%'
    orders:
      checks:
        - unique: order_id
        - not_null: order_id
        - not_null: placed_at
        - accepted:
            state:
              - open
              - paid
              - returned
        - references:
            customer_id: customers.customer_id
            book_id: books.book_id
        - every_row: copies > 0
          quarantine: true
    sales:
      checks:
        - matches:
            step: ledger
            key: order_id
        - rows:
            min: 1
            by: country
        - usual:
            metric: sum(amount)
    customer_value:
      planner.type: upsert
      planner.fields.key:
        - customer_id
      output:
        type: delta
        path: ${out}/customer_value
      checks:
        - unique: customer_id
        - every_row: spent >= 0
        - changes:
            deleted.max: 0
    genre_revenue:
      planner.type: overwrite
      output:
        type: filesystem
        format: parquet
        path: ${out}/genre_revenue
      checks:
        - not_null: revenue
  quality.history.path: ${out}/history
  # In a cluster, the files lie on a volume.
  launcher: job
  spark:
    workingDir: ${volume}
    volumes:
      - name: work
        persistentVolumeClaim:
          claimName: bookshop
    volumeMounts:
      - name: work
        mountPath: ${volume}
