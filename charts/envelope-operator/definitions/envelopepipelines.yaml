# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envelopepipelines.envelope.dev
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: envelope.dev
  scope: Namespaced
  names:
    kind: EnvelopePipeline
    plural: envelopepipelines
    singular: envelopepipeline
    shortNames: [envp, epl]
    categories: [envelope]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Steps, type: string, jsonPath: .status.progress}
        - {name: Checks, type: string, jsonPath: .status.checksPassed}
        - {name: Runtime, type: string, jsonPath: .status.run.runtime}
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Gaps, type: string, jsonPath: .status.gaps}
        - {name: Lag, type: integer, jsonPath: .status.stream.lag, priority: 1}
        - {name: Next, type: string, jsonPath: .status.schedule.nextRun, priority: 1}
        - {name: Run, type: string, jsonPath: .status.run.name, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: A graph of steps, with the checks on its data.
          required: [spec]
          properties:
            spec:
              description: A graph of steps, with the checks on its data.
              type: object
              properties:
                schedule:
                  description: Five cron fields, or a shorthand such as @daily. Unset, a run follows each edit.
                  type: string
                  maxLength: 200
                  pattern: ^\s*(@[A-Za-z]+|\S+(\s+\S+){4})\s*$
                timeZone:
                  description: The IANA zone of the schedule and of the logical date.
                  type: string
                  maxLength: 100
                concurrencyPolicy:
                  description: While a run is active, another that is due waits, starts too, or replaces it.
                  type: string
                  enum: [Forbid, Allow, Replace]
                startingDeadlineSeconds:
                  description: A tick that cannot start within this time becomes a gap. Unset, none does.
                  type: integer
                  minimum: 1
                catchUp:
                  description: Run every missed tick in order, or only the latest. Unset, every one if the pipeline uses its
                    logical time, or has `after` and no schedule.
                  type: boolean
                overdueAfter:
                  description: How soon after its tick a run must have succeeded, or without ticks after its start. Unset,
                    by the next tick.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)? *[a-z]+ *)+$
                suspend: {description: Start no run. An active batch run finishes., type: boolean}
                after:
                  description: Pipelines of this namespace. A run waits until each has succeeded for the time that it covers.
                  type: array
                  maxItems: 50
                  items: {maxLength: 253, pattern: '^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$', type: string}
                retries:
                  description: How often a failed run is tried again, under the same run id.
                  type: integer
                  minimum: 0
                  maximum: 100
                retryBackoff:
                  description: The first pause before a retry. It doubles, up to 32 times as long.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)? *[a-z]+ *)+$
                startupTimeout:
                  description: How long an attempt may wait for its driver to start.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)? *[a-z]+ *)+$
                runTimeout:
                  description: How long an attempt may then run. Unset, for ever.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)? *[a-z]+ *)+$
                successfulRunsHistoryLimit:
                  description: How many successful runs are kept.
                  type: integer
                  minimum: 0
                  maximum: 50
                failedRunsHistoryLimit:
                  description: How many other finished runs are kept.
                  type: integer
                  minimum: 0
                  maximum: 50
                parameters:
                  description: Values for `${name}`. The environment and `-p` come before them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                application:
                  description: Settings of the whole pipeline.
                  type: object
                  properties:
                    name:
                      description: The Spark application's name.
                      x-kubernetes-preserve-unknown-fields: true
                    runtime:
                      description: 'auto takes the native runtime only where it is proven equal to Spark. One of: auto, spark,
                        native.'
                      x-kubernetes-preserve-unknown-fields: true
                    pipeline.threads:
                      description: How many steps may work at once.
                      x-kubernetes-preserve-unknown-fields: true
                    executor.instances:
                      description: Executors in a cluster. Unset, the driver works alone.
                      x-kubernetes-preserve-unknown-fields: true
                    executor.initial.instances:
                      description: Start with this many, and scale.
                      x-kubernetes-preserve-unknown-fields: true
                    executor.cores: {description: Cores of each executor., x-kubernetes-preserve-unknown-fields: true}
                    executor.memory:
                      description: Heap of each executor, such as 4g.
                      x-kubernetes-preserve-unknown-fields: true
                    driver.memory:
                      description: Heap of the driver, such as 512m. It also limits the native runtime.
                      x-kubernetes-preserve-unknown-fields: true
                    spark.conf:
                      description: '`spark.conf.NAME` sets Spark''s property NAME.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    event-handlers:
                      description: Handlers of lifecycle events.
                      type: array
                      items:
                        type: object
                        properties:
                          type: {description: The component's name., x-kubernetes-preserve-unknown-fields: true}
                          log-all-events:
                            description: Also take DATA_STEP_DATA_GENERATED, which computes and counts every step.
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    batch.milliseconds:
                      description: How often a stream starts a micro-batch.
                      x-kubernetes-preserve-unknown-fields: true
                    trigger:
                      description: 'A stream runs on, or takes what is there and ends. One of: continuous, available-now.'
                      x-kubernetes-preserve-unknown-fields: true
                    checkpoint.path:
                      description: A stream's progress. Unset, in .envelope/checkpoints.
                      x-kubernetes-preserve-unknown-fields: true
                    state.path:
                      description: The cursors of incremental inputs. Unset, in .envelope/state.
                      x-kubernetes-preserve-unknown-fields: true
                    config-loader:
                      description: Gives keys at the start, and before each micro-batch.
                      type: object
                      properties:
                        type: {description: The component's name., x-kubernetes-preserve-unknown-fields: true}
                      x-kubernetes-preserve-unknown-fields: true
                    paths.base:
                      description: Where paths with no scheme start, such as hdfs:///user/etl. Unset, they are local.
                      x-kubernetes-preserve-unknown-fields: true
                    hive.enabled:
                      description: Let SQL read the metastore, if one is configured.
                      x-kubernetes-preserve-unknown-fields: true
                    security.check-interval:
                      description: 'Has no effect: Spark renews tokens.'
                      x-kubernetes-preserve-unknown-fields: true
                    security.renew-factor:
                      description: 'Has no effect: Spark renews tokens.'
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                steps:
                  description: The steps by name, with Envelope's keys, dotted or nested.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-map-type: atomic
                sql.folder:
                  description: Each `NAME.sql` in it, at any depth, is the query of the step NAME.
                  x-kubernetes-preserve-unknown-fields: true
                config:
                  description: In place of `steps`, the text of an Envelope configuration file.
                  type: string
                configFrom:
                  description: In place of `steps`, a ConfigMap key with such a file.
                  type: object
                  properties:
                    name: {description: The ConfigMap., x-kubernetes-preserve-unknown-fields: true}
                    key:
                      description: The key. One that ends in .properties is read as Java properties.
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name, key]
                configFormat:
                  description: 'The format of `config`. One of: hocon, json, properties.'
                  x-kubernetes-preserve-unknown-fields: true
                udfs:
                  description: SQL functions from plugins.
                  type: array
                  items:
                    description: A SQL function from a plugin. The plugin's own options stand beside these keys.
                    type: object
                    properties:
                      class:
                        description: The plugin's class path or entry point.
                        x-kubernetes-preserve-unknown-fields: true
                      name:
                        description: The function's name in SQL.
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                quality:
                  description: Metrics and the checks on them.
                  type: object
                  properties:
                    metrics:
                      description: Numbers to measure on steps.
                      type: array
                      items:
                        description: One number measured on a step.
                        type: object
                        properties:
                          id:
                            description: The name that checks use.
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            description: 'What to measure: see [quality](quality.md#metrics).'
                            x-kubernetes-preserve-unknown-fields: true
                          type:
                            description: 'Follows from the name, so it may be left out. One of: FILE, COLUMN.'
                            x-kubernetes-preserve-unknown-fields: true
                          description: {description: For people., x-kubernetes-preserve-unknown-fields: true}
                          config:
                            description: The step and columns.
                            type: object
                            properties:
                              file: {description: The step., x-kubernetes-preserve-unknown-fields: true}
                              columns:
                                description: The columns, for a column metric.
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              positions:
                                description: Their places from 0. Then `columns` only labels them.
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              params:
                                description: What some metrics need.
                                type: object
                                properties:
                                  accuracyError:
                                    description: The relative error of an approximate metric.
                                    x-kubernetes-preserve-unknown-fields: true
                                  targetSideNumber:
                                    description: GET_QUANTILE's fraction, or GET_PERCENTILE's value.
                                    x-kubernetes-preserve-unknown-fields: true
                                  domain:
                                    description: 'The allowed values. `domainSet: "a:b"` means the same.'
                                    type: array
                                    items: {x-kubernetes-preserve-unknown-fields: true}
                                  compareValue: {description: The value to count., x-kubernetes-preserve-unknown-fields: true}
                                  regex:
                                    description: A Java regular expression for the whole value.
                                    x-kubernetes-preserve-unknown-fields: true
                                  dateFormat: {description: A Joda pattern., x-kubernetes-preserve-unknown-fields: true}
                                  precision: {description: The most digits., x-kubernetes-preserve-unknown-fields: true}
                                  scale:
                                    description: The most digits after the point.
                                    x-kubernetes-preserve-unknown-fields: true
                                  length: {description: The most characters., x-kubernetes-preserve-unknown-fields: true}
                                  targetNumber:
                                    description: How many values TOP_N ranks.
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxCapacity:
                                    description: 'Has no effect: TOP_N is exact.'
                                    x-kubernetes-preserve-unknown-fields: true
                                  threshold:
                                    description: The distance that two columns may have.
                                    x-kubernetes-preserve-unknown-fields: true
                                  referenceFile:
                                    description: The step in which each key must exist.
                                    x-kubernetes-preserve-unknown-fields: true
                                  referenceColumns:
                                    description: Its key. Unset, the same names.
                                    type: array
                                    items: {x-kubernetes-preserve-unknown-fields: true}
                                  expression:
                                    description: A SQL aggregate that gives a number or, for FAILING_ROWS, a condition.
                                    x-kubernetes-preserve-unknown-fields: true
                                  skipNulls:
                                    description: DUPLICATE_VALUES passes over keys with a null part.
                                    x-kubernetes-preserve-unknown-fields: true
                                  compared:
                                    description: The columns that MISMATCHED_ROWS compares. Unset, all that both have.
                                    type: array
                                    items: {x-kubernetes-preserve-unknown-fields: true}
                                  tolerances:
                                    description: 'By column, or `*` for all: how far two numbers may differ.'
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  change:
                                    description: 'What CHANGED_SHARE counts. One of: insert, update, delete.'
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              keyFields:
                                description: Columns that identify the failing rows to sample, or `*`.
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              by:
                                description: Measure each group of these columns too. Checks then judge the groups.
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    composedMetrics:
                      description: Formulas over metrics.
                      type: array
                      items:
                        description: A formula over other metrics.
                        type: object
                        properties:
                          id:
                            description: The name that checks and other formulas use.
                            x-kubernetes-preserve-unknown-fields: true
                          name: {description: For people., x-kubernetes-preserve-unknown-fields: true}
                          description: {description: For people., x-kubernetes-preserve-unknown-fields: true}
                          formula:
                            description: Numbers and `$id`s with `+ - * / ^` and brackets.
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    checks:
                      description: Conditions on metrics and queries.
                      type: array
                      items:
                        description: A condition on a metric or on a query.
                        type: object
                        properties:
                          id:
                            description: The name in results and in `checkList`.
                            x-kubernetes-preserve-unknown-fields: true
                          type:
                            description: 'Whether it looks at this run, at history or at a query. One of: snapshot, trend,
                              sql.'
                            x-kubernetes-preserve-unknown-fields: true
                          subtype:
                            description: 'The condition. One of: GREATER_THAN, LESS_THAN, EQUAL_TO, GREATER_THAN_OR_EQUAL,
                              LESS_THAN_OR_EQUAL, NOT_EQUAL_TO, DIFFER_BY_LT, BASIC_NUMERIC, AVERAGE_BOUND_FULL_CHECK, AVERAGE_BOUND_UPPER_CHECK,
                              AVERAGE_BOUND_LOWER_CHECK, AVERAGE_BOUND_RANGE_CHECK, TOP_N_RANK_CHECK, USUAL, COUNT_EQ_ZERO,
                              COUNT_NOT_EQ_ZERO.'
                            x-kubernetes-preserve-unknown-fields: true
                          name: {description: For people., x-kubernetes-preserve-unknown-fields: true}
                          description:
                            description: For people. It appears in results and alerts.
                            x-kubernetes-preserve-unknown-fields: true
                          unit:
                            description: What follows the metric's value in messages, such as `late orders`.
                            x-kubernetes-preserve-unknown-fields: true
                          blocking:
                            description: On failure, publish no output and exit with status 3.
                            x-kubernetes-preserve-unknown-fields: true
                          config:
                            description: The metrics and what they are compared with.
                            type: object
                            properties:
                              metrics:
                                description: The metric, and the one to compare it with, if any.
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              params:
                                description: What to compare with.
                                type: object
                                properties:
                                  threshold:
                                    description: The number to compare with, or the largest relative difference.
                                    x-kubernetes-preserve-unknown-fields: true
                                  compareMetric:
                                    description: The metric to compare with.
                                    x-kubernetes-preserve-unknown-fields: true
                                  compRule:
                                    description: 'BASIC_NUMERIC''s comparison. One of: GT, LT, EQ.'
                                    x-kubernetes-preserve-unknown-fields: true
                                  thresholdUpper:
                                    description: The highest allowed change from the average, such as 0.2.
                                    x-kubernetes-preserve-unknown-fields: true
                                  thresholdLower:
                                    description: The lowest allowed change from it, such as -0.1.
                                    x-kubernetes-preserve-unknown-fields: true
                                  timewindow:
                                    description: How many earlier records or days a trend looks at.
                                    x-kubernetes-preserve-unknown-fields: true
                                  startDate:
                                    description: The latest date that it looks at.
                                    x-kubernetes-preserve-unknown-fields: true
                                  targetNumber:
                                    description: How many ranks to compare.
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              rule:
                                description: 'Whether a trend''s window counts records or days. One of: record, date.'
                                x-kubernetes-preserve-unknown-fields: true
                              source:
                                description: The step that a SQL check reads.
                                x-kubernetes-preserve-unknown-fields: true
                              query:
                                description: A SQL check's query, which gives one number.
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    loadChecks:
                      description: Conditions on files and columns.
                      type: array
                      items:
                        description: A condition on a step's files or columns, which needs no rows.
                        type: object
                        properties:
                          id:
                            description: The name in results and in `checkList`.
                            x-kubernetes-preserve-unknown-fields: true
                          type:
                            description: 'The condition. One of: EXIST, ENCODING, FILE_TYPE, EXACT_COLUMN_NUM, MIN_COLUMN_NUM.'
                            x-kubernetes-preserve-unknown-fields: true
                          source: {description: The step., x-kubernetes-preserve-unknown-fields: true}
                          option:
                            description: 'What is expected: true or false, an encoding, a format or a number.'
                            x-kubernetes-preserve-unknown-fields: true
                          blocking:
                            description: On failure, publish no output and exit with status 3.
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    postprocessing:
                      description: Reports to write once the checks are judged.
                      type: array
                      items:
                        description: A report made from a step and the run's results.
                        type: object
                        properties:
                          mode:
                            description: 'What it does. One of: enrich, transpose_by_key, transpose_by_column, arrange.'
                            x-kubernetes-preserve-unknown-fields: true
                          config:
                            description: What it reads and writes.
                            type: object
                            properties:
                              source:
                                description: A step, or an earlier postprocessor's `fileName`.
                                x-kubernetes-preserve-unknown-fields: true
                              metrics:
                                description: 'enrich: metrics to add as columns.'
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              checks:
                                description: 'enrich: checks whose status to add as columns.'
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              extra:
                                description: 'enrich: constants to add as columns.'
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              keyColumns:
                                description: The columns to keep (by key) or to transpose (by column).
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              numberOfColumns:
                                description: 'transpose_by_column: how many key-value pairs.'
                                x-kubernetes-preserve-unknown-fields: true
                              columnOrder:
                                description: 'arrange: each a name, `{name: type}` or `{name: {type: format}}`.'
                                type: array
                                items: {x-kubernetes-preserve-unknown-fields: true}
                              saveTo:
                                description: The file.
                                type: object
                                properties:
                                  fileFormat:
                                    description: 'The file''s format. One of: csv, json, parquet.'
                                    x-kubernetes-preserve-unknown-fields: true
                                  path: {description: The folder., x-kubernetes-preserve-unknown-fields: true}
                                  delimiter:
                                    description: The separator of a CSV file.
                                    x-kubernetes-preserve-unknown-fields: true
                                  quote: {description: Its quote character., x-kubernetes-preserve-unknown-fields: true}
                                  escape:
                                    description: What escapes a quote. Unset, quotes are doubled.
                                    x-kubernetes-preserve-unknown-fields: true
                                  quoted: {description: Quote every value., x-kubernetes-preserve-unknown-fields: true}
                                  quoteMode:
                                    description: 'ALL is the same as `quoted`. One of: ALL, MINIMAL, NONE.'
                                    x-kubernetes-preserve-unknown-fields: true
                                  fileName:
                                    description: The file's name without its extension. Later postprocessors may read it.
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    history.path:
                      description: The folder of the metric history. Trend checks need it.
                      x-kubernetes-preserve-unknown-fields: true
                    sampleSize:
                      description: How many failing rows a metric with `keyFields` samples.
                      x-kubernetes-preserve-unknown-fields: true
                    skipNonNumbers:
                      description: Number metrics leave out text that is not a number. Otherwise it leaves them no value.
                      x-kubernetes-preserve-unknown-fields: true
                    emptyIncludesNull:
                      description: EMPTY_VALUES counts nulls too. Unset, it does in steps that CSV feeds.
                      x-kubernetes-preserve-unknown-fields: true
                    allowEarlyPublish:
                      description: Accept blocking checks that are judged only after some outputs are published.
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                spark:
                  description: How a run's pods look in a cluster.
                  type: object
                  properties:
                    image:
                      description: The engine's image. Unset, the one that the operator was installed with.
                      x-kubernetes-preserve-unknown-fields: true
                    imagePullPolicy:
                      description: 'As in a pod. One of: Always, IfNotPresent, Never.'
                      x-kubernetes-preserve-unknown-fields: true
                    imagePullSecrets:
                      description: Names of Secrets for the registry.
                      type: array
                      items: {x-kubernetes-preserve-unknown-fields: true}
                    serviceAccount:
                      description: The driver's account. Unset, each attempt gets its own.
                      x-kubernetes-preserve-unknown-fields: true
                    labels:
                      description: Labels of the Job or SparkApplication, such as Kueue's queue.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    annotations:
                      description: Its annotations.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    workingDir:
                      description: Where relative paths start.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Environment variables, which `${NAME}` can refer to.
                      type: array
                      items:
                        description: An environment variable of the driver and the executors.
                        type: object
                        properties:
                          name: {description: The variable's name., x-kubernetes-preserve-unknown-fields: true}
                          value: {description: Its value., x-kubernetes-preserve-unknown-fields: true}
                          valueFrom:
                            description: Its source as in a pod, such as a secretKeyRef.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-preserve-unknown-fields: true
                    volumes:
                      description: Volumes as in a pod, for the driver and the executors.
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    volumeMounts:
                      description: Where the volumes appear.
                      type: array
                      items:
                        description: Where a volume appears.
                        type: object
                        properties:
                          name: {description: The volume's name., x-kubernetes-preserve-unknown-fields: true}
                          mountPath:
                            description: The path in the container.
                            x-kubernetes-preserve-unknown-fields: true
                          subPath:
                            description: A folder within the volume.
                            x-kubernetes-preserve-unknown-fields: true
                          readOnly: {description: Mount it read-only., x-kubernetes-preserve-unknown-fields: true}
                        x-kubernetes-preserve-unknown-fields: true
                    hadoopConfigMap:
                      description: A ConfigMap with core-site.xml, hdfs-site.xml and the like.
                      x-kubernetes-preserve-unknown-fields: true
                    kerberos:
                      description: The run's login.
                      type: object
                      properties:
                        principal: {description: Such as etl@EXAMPLE.COM., x-kubernetes-preserve-unknown-fields: true}
                        keytabFrom:
                          description: The principal's keytab.
                          type: object
                          properties:
                            name:
                              description: The Secret that holds the keytab.
                              x-kubernetes-preserve-unknown-fields: true
                            key: {description: Its key., x-kubernetes-preserve-unknown-fields: true}
                          x-kubernetes-preserve-unknown-fields: true
                        krb5ConfigMap:
                          description: A ConfigMap with the key krb5.conf.
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    driver:
                      description: The driver's pod.
                      type: object
                      properties:
                        cores:
                          description: Cores to request and use.
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: The Java heap, such as 2g. A driver's also limits the native runtime.
                          x-kubernetes-preserve-unknown-fields: true
                        memoryOverhead: {description: Memory beyond the heap., x-kubernetes-preserve-unknown-fields: true}
                        template:
                          description: A pod template to start from.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    executor:
                      description: The executors' pods.
                      type: object
                      properties:
                        cores:
                          description: Cores to request and use.
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: The Java heap, such as 2g. A driver's also limits the native runtime.
                          x-kubernetes-preserve-unknown-fields: true
                        memoryOverhead: {description: Memory beyond the heap., x-kubernetes-preserve-unknown-fields: true}
                        template:
                          description: A pod template to start from.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        instances:
                          description: How many. Unset or 0, the driver works alone.
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                launcher:
                  description: What runs it in a cluster. A Job is one pod, and needs no Spark operator.
                  type: string
                  enum: [sparkapplication, job]
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-validations:
                - rule: '[has(self.steps), has(self.config), has(self.configFrom)].filter(given, given).size() <= 1'
                  message: set only one of steps, config and configFrom
                - rule: '!has(self.startingDeadlineSeconds) || has(self.schedule)'
                  message: startingDeadlineSeconds needs a schedule
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration: {description: The generation that this status describes., type: integer}
                message: {description: 'What is going on, or what went wrong.', type: string}
                conditions:
                  description: Ready, Reconciling and Stalled, as kstatus reads them, and others.
                  type: array
                  items:
                    description: A standard Kubernetes condition.
                    type: object
                    properties:
                      type: {description: What it is about., type: string}
                      status: {description: Whether it holds., type: string}
                      reason: {description: 'Why, in one word.', type: string}
                      message: {description: 'Why, for people.', type: string}
                      observedGeneration: {description: The generation that it describes., type: integer}
                      lastTransitionTime: {description: When its status last changed., type: string}
                origin:
                  description: The uid that it had at first. A restore from a backup keeps it.
                  type: string
                phase:
                  description: That of its latest run, or Scheduled, Waiting, Suspended or Invalid.
                  type: string
                run:
                  description: The latest run.
                  type: object
                  properties:
                    name:
                      description: The run id, which is also the name of its first attempt's SparkApplication or Job.
                      type: string
                    sequence: {description: 'Counts this pipeline''s runs, from 1.', type: integer}
                    trigger:
                      description: 'What started it: Edit, Schedule, After, RunNow or Request.'
                      type: string
                    logicalTime:
                      description: The time that it stands for, in the pipeline's time zone.
                      type: string
                    specHash: {description: A hash of the specification that it runs., type: string}
                    workHash: {description: 'The same, without what only shapes its pods.', type: string}
                    tick: {description: The tick that its result counts for., type: string}
                    publishId:
                      description: What marks its publishes, if not its id. All runs of one tick share it.
                      type: string
                    request: {description: The EnvelopeRun that it serves., type: string}
                    requestOrigin: {description: That EnvelopeRun's origin., type: string}
                    parameters:
                      description: That EnvelopeRun's parameters.
                      additionalProperties: {type: string}
                      type: object
                    accepted:
                      description: The checks in spite of which it publishes.
                      type: array
                      items: {type: string}
                    account: {description: The service account of its attempt's driver., type: string}
                    executorsNeed:
                      description: The kinds that its driver may create, if it has executors.
                      type: array
                      items: {type: string}
                    isRestored:
                      description: Whether it had ended before a restore from a backup.
                      type: boolean
                    logTail:
                      description: The end of the log of an attempt that failed, with secrets hidden.
                      type: string
                    launcher: {description: sparkapplication or job., type: string}
                    isStream:
                      description: Whether it is a stream that runs until it is stopped.
                      type: boolean
                    failures: {description: How many attempts in a row have failed., type: integer}
                    attempt:
                      description: Counts its attempts, from 1. A later one's objects end in -r and this number.
                      type: integer
                    phase: {description: How far it has come., type: string}
                    reason: {description: 'Its state or outcome, in one word.', type: string}
                    message: {description: The same for people., type: string}
                    createdAt: {description: When it became due., type: string}
                    submittedAt: {description: When its attempt was submitted., type: string}
                    firstSubmittedAt: {description: 'When its first attempt was, if that failed.', type: string}
                    startedAt: {description: When that attempt's driver started., type: string}
                    stopAskedAt: {description: When its stream was asked to stop., type: string}
                    retryAt: {description: When its next attempt starts., type: string}
                    finishedAt: {description: When it ended., type: string}
                    finishNumber:
                      description: Counts this pipeline's runs in the order in which they ended.
                      type: integer
                    runtime: {description: spark or native., type: string}
                    runtimeReason: {description: Why that runtime., type: string}
                    eventsSeen:
                      description: The number of its attempt's last lifecycle event that became a Kubernetes Event.
                      type: integer
                    eventsPosted: {description: How many did., type: integer}
                earlierRuns:
                  description: The runs before it that are still active or kept, oldest first.
                  type: array
                  items:
                    description: A run. It has one id, and may take several attempts.
                    type: object
                    properties:
                      name:
                        description: The run id, which is also the name of its first attempt's SparkApplication or Job.
                        type: string
                      sequence: {description: 'Counts this pipeline''s runs, from 1.', type: integer}
                      trigger:
                        description: 'What started it: Edit, Schedule, After, RunNow or Request.'
                        type: string
                      logicalTime:
                        description: The time that it stands for, in the pipeline's time zone.
                        type: string
                      specHash: {description: A hash of the specification that it runs., type: string}
                      workHash: {description: 'The same, without what only shapes its pods.', type: string}
                      tick: {description: The tick that its result counts for., type: string}
                      publishId:
                        description: What marks its publishes, if not its id. All runs of one tick share it.
                        type: string
                      request: {description: The EnvelopeRun that it serves., type: string}
                      requestOrigin: {description: That EnvelopeRun's origin., type: string}
                      parameters:
                        description: That EnvelopeRun's parameters.
                        additionalProperties: {type: string}
                        type: object
                      accepted:
                        description: The checks in spite of which it publishes.
                        type: array
                        items: {type: string}
                      account: {description: The service account of its attempt's driver., type: string}
                      executorsNeed:
                        description: The kinds that its driver may create, if it has executors.
                        type: array
                        items: {type: string}
                      isRestored:
                        description: Whether it had ended before a restore from a backup.
                        type: boolean
                      logTail:
                        description: The end of the log of an attempt that failed, with secrets hidden.
                        type: string
                      launcher: {description: sparkapplication or job., type: string}
                      isStream:
                        description: Whether it is a stream that runs until it is stopped.
                        type: boolean
                      failures: {description: How many attempts in a row have failed., type: integer}
                      attempt:
                        description: Counts its attempts, from 1. A later one's objects end in -r and this number.
                        type: integer
                      phase: {description: How far it has come., type: string}
                      reason: {description: 'Its state or outcome, in one word.', type: string}
                      message: {description: The same for people., type: string}
                      createdAt: {description: When it became due., type: string}
                      submittedAt: {description: When its attempt was submitted., type: string}
                      firstSubmittedAt: {description: 'When its first attempt was, if that failed.', type: string}
                      startedAt: {description: When that attempt's driver started., type: string}
                      stopAskedAt: {description: When its stream was asked to stop., type: string}
                      retryAt: {description: When its next attempt starts., type: string}
                      finishedAt: {description: When it ended., type: string}
                      finishNumber:
                        description: Counts this pipeline's runs in the order in which they ended.
                        type: integer
                      runtime: {description: spark or native., type: string}
                      runtimeReason: {description: Why that runtime., type: string}
                      eventsSeen:
                        description: The number of its attempt's last lifecycle event that became a Kubernetes Event.
                        type: integer
                      eventsPosted: {description: How many did., type: integer}
                finishedRuns: {description: How many runs have ended., type: integer}
                lastSuccess:
                  description: The latest run that succeeded.
                  type: object
                  properties:
                    run: {description: The run id., type: string}
                    logicalTime: {description: The time that it stands for., type: string}
                    time: {description: When it ended., type: string}
                    isRequested: {description: Whether an EnvelopeRun asked for it., type: boolean}
                schedule:
                  description: Where the schedule stands.
                  type: object
                  properties:
                    rule:
                      description: The schedule and the time zone that these times follow from.
                      type: string
                    nextRun: {description: The first tick that is not in the record yet., type: string}
                    lastTick: {description: The last tick that started a run., type: string}
                ticks:
                  description: What became of each tick.
                  type: object
                  properties:
                    since: {description: The first tick that came due., type: string}
                    open:
                      description: Those that run, or wait for their turn or an upstream, at most 100.
                      type: array
                      items: {type: string}
                    held:
                      description: Those of them whose input an upstream has passed over. They run once it is there.
                      type: array
                      items: {type: string}
                    succeeded:
                      description: The latest 100 spans that have succeeded.
                      type: array
                      items:
                        description: One tick, or several in a row.
                        type: object
                        properties:
                          from: {description: The first., type: string}
                          to: {description: The last., type: string}
                          reason:
                            description: 'Of a gap: Failed, FailedAgain, Cancelled, Skipped, Missed, NoInput or Several.'
                            type: string
                    gaps:
                      description: Those that ended otherwise. Past 100 spans, the oldest are joined as Several.
                      type: array
                      items:
                        description: One tick, or several in a row.
                        type: object
                        properties:
                          from: {description: The first., type: string}
                          to: {description: The last., type: string}
                          reason:
                            description: 'Of a gap: Failed, FailedAgain, Cancelled, Skipped, Missed, NoInput or Several.'
                            type: string
                    recoversAt:
                      description: After a missed tick, the first whose success ends that trouble.
                      type: string
                gaps: {description: 'The latest gaps, in short.', type: string}
                successes:
                  description: The latest 50 successes that count for no tick, for downstream pipelines.
                  type: array
                  items:
                    description: A run that succeeded.
                    type: object
                    properties:
                      run: {description: The run id., type: string}
                      logicalTime: {description: The time that it stands for., type: string}
                      time: {description: When it ended., type: string}
                      isRequested: {description: Whether an EnvelopeRun asked for it., type: boolean}
                troubles:
                  description: What keeps it from running as it should, and the last 10 that have ended.
                  type: array
                  items:
                    description: Something that keeps the pipeline from running as it should. Its targets hear of its start
                      and of its end.
                    type: object
                    properties:
                      kind: {description: 'Invalid, Missing, Missed or Overdue.', type: string}
                      message: {description: The same for people., type: string}
                      since: {description: When it began., type: string}
                      number:
                        description: Its start's number among the pipeline's news, once it is news.
                        type: integer
                      endedAt: {description: When it ended., type: string}
                      endNumber: {description: Its end's number., type: integer}
                news:
                  description: How many starts and ends of troubles there have been.
                  type: integer
                cancelToken:
                  description: The value of the annotation envelope.dev/cancel that was last acted on.
                  type: string
                runNowToken:
                  description: The value of the annotation envelope.dev/run-now that last started a run.
                  type: string
                acceptToken:
                  description: The value of the annotation envelope.dev/accept that a run last took.
                  type: string
                after:
                  description: For each pipeline of `after`, the last of its `successes` that a run here followed.
                  additionalProperties: {type: string}
                  type: object
                stream:
                  description: How the latest run's stream is doing.
                  type: object
                  properties:
                    batch: {description: The number of its latest micro-batch., type: integer}
                    batchEndedAt: {description: When that ended., type: string}
                    rowsPerSecond: {description: How fast that batch was worked through., type: integer}
                    rows: {description: The messages that this attempt has taken., type: integer}
                    lag:
                      description: The messages that waited when that batch began, and were not in it.
                      type: integer
                progress: {description: 'Steps done out of all steps, such as 2/3.', type: string}
                checksPassed:
                  description: Checks passed out of those that were judged, such as 4/5.
                  type: string
                checks:
                  description: The latest run's checks, failed ones first, at most 100.
                  type: array
                  items:
                    description: One check's result.
                    type: object
                    properties:
                      id: {description: The check's id., type: string}
                      status: {description: Its result., type: string}
                      message: {description: The value and what it was compared with., type: string}
                published:
                  description: The steps whose outputs the latest run published, at most 100.
                  type: array
                  items: {type: string}
                alreadyPublished:
                  description: Those of them that an earlier attempt had already published.
                  type: array
                  items: {type: string}
                changes:
                  description: The latest run's changes to tables, where known, at most 100.
                  type: array
                  items:
                    description: What a step planned for its table.
                    type: object
                    properties:
                      step: {description: The step., type: string}
                      inserted: {description: Rows inserted., type: integer}
                      updated: {description: Rows updated., type: integer}
                      deleted: {description: Rows deleted., type: integer}
                warnings:
                  description: The latest run's warnings, at most 10.
                  type: array
                  items: {type: string}
                failure:
                  description: Why the latest run failed.
                  type: object
                  properties:
                    step: {description: 'The step, if the failure belongs to one.', type: string}
                    cause: {description: What went wrong., type: string}
                    exitCode: {description: The engine's exit status., type: integer}
                    logicalTime: {description: The time that the run stands for., type: string}
                    logTail: {description: 'The end of its log, with secrets hidden.', type: string}
                    commands:
                      description: What shows more, and what runs it again.
                      additionalProperties: {type: string}
                      type: object
                targets:
                  description: The DQTargets whose results this pipeline writes.
                  type: array
                  items: {type: string}
              x-kubernetes-map-type: atomic
              default: {observedGeneration: -1}
          x-kubernetes-validations:
            - rule: '!has(self.spec.after) || !(self.metadata.name in self.spec.after)'
              message: 'after: it names itself'
