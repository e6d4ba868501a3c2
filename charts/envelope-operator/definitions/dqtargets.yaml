# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: dqtargets.envelope.dev, annotations: {helm.sh/resource-policy: keep}}
spec:
  group: envelope.dev
  scope: Namespaced
  names:
    kind: DQTarget
    plural: dqtargets
    singular: dqtarget
    shortNames: [dqt]
    categories: [envelope]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - {name: Pipelines, type: integer, jsonPath: .status.pipelineCount}
        - {name: Last result, type: string, jsonPath: .status.lastResult.status}
        - {name: Last alert, type: date, jsonPath: .status.lastAlert.time}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Results to write, and for a SYSTEM target the people to tell when checks fail.
          required: [spec]
          properties:
            spec:
              description: Results to write, and for a SYSTEM target the people to tell when checks fail.
              type: object
              properties:
                pipelineRef:
                  description: The pipeline. Set this or pipelineSelector.
                  type: object
                  properties:
                    name: {description: The pipeline's name., x-kubernetes-preserve-unknown-fields: true}
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name]
                pipelineSelector:
                  description: The pipelines, by label.
                  type: object
                  properties:
                    matchLabels:
                      description: Labels that must all match.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    matchExpressions:
                      description: Conditions that must all hold.
                      type: array
                      items:
                        description: A condition on one label.
                        type: object
                        properties:
                          key: {description: The label., x-kubernetes-preserve-unknown-fields: true}
                          operator:
                            description: 'The condition. One of: In, NotIn, Exists, DoesNotExist.'
                            x-kubernetes-preserve-unknown-fields: true
                          values:
                            description: The values, for In and NotIn.
                            type: array
                            items: {x-kubernetes-preserve-unknown-fields: true}
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                type:
                  description: 'What it writes. SYSTEM writes and alerts on checkList. One of: SYSTEM, CHECKS, LOAD-CHECKS,
                    FILE-METRICS, COLUMNAR-METRICS, COMPOSED-METRICS.'
                  type: string
                  maxLength: 20
                  pattern: ^(?i:SYSTEM|CHECKS|LOAD[-_]CHECKS|FILE[-_]METRICS|COLUMN(AR)?[-_]METRICS|COMPOSED[-_]METRICS)$
                id:
                  description: Names the file. Unset, the type or, for SYSTEM, the resource's name.
                  x-kubernetes-preserve-unknown-fields: true
                checkList:
                  description: 'SYSTEM: the ids of the checks to watch, or their start and `*`. With [], it watches only the
                    runs.'
                  type: array
                  items: {x-kubernetes-int-or-string: true}
                mailingList:
                  description: 'SYSTEM: who gets mail when one of them, or the run, fails.'
                  type: array
                  items:
                    type: string
                    pattern: ^[A-Za-z0-9.#&'*+/=?^_`|~-]{1,64}@[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?$
                  maxItems: 100
                webhook:
                  description: 'SYSTEM: a webhook that gets the same alerts.'
                  type: object
                  properties:
                    name:
                      description: 'Which of the operator''s webhooks: a key of its Secret.'
                      x-kubernetes-preserve-unknown-fields: true
                    format:
                      description: 'What the receiver expects. One of: json, slack, teams.'
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                repeatInterval:
                  description: 'SYSTEM: how long the same failure stays quiet.'
                  x-kubernetes-preserve-unknown-fields: true
                config:
                  description: The results file. A SYSTEM target that only alerts may leave it out.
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
                    savemode:
                      description: 'A new file for each run, or one that is replaced. One of: append, overwrite.'
                      x-kubernetes-preserve-unknown-fields: true
                    html:
                      description: Also write the run's page beside it, however the run ends.
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-preserve-unknown-fields: true
              required: [type]
              x-kubernetes-validations:
                - rule: '!(has(self.pipelineRef) && has(self.pipelineSelector))'
                  message: set only one of pipelineRef and pipelineSelector
                - rule: self.type.upperAscii() == 'SYSTEM' == has(self.checkList)
                  message: a SYSTEM target needs a checkList, as ['*'] or [], and no other takes one
                - rule: self.type.upperAscii() == 'SYSTEM' || !(has(self.mailingList) || has(self.webhook))
                  message: only a SYSTEM target alerts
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
                pipelines:
                  description: The bound pipelines.
                  type: array
                  items:
                    description: A bound pipeline, and how far its runs have been looked at.
                    type: object
                    properties:
                      runsSeen: {description: How many of its finished runs have been dealt with., type: integer}
                      newsSeen: {description: How much of its news has., type: integer}
                      told:
                        description: What people were last told about its runs.
                        type: object
                        properties:
                          formatVersion: {description: The version of this record., type: integer}
                          failing: {description: A hash of what was failing. Empty if nothing was., type: string}
                          since: {description: When they were told., type: string}
                          failingAt: {description: The latest logical time that was failing., type: string}
                          run:
                            description: The run or the failure whose alert has reached only some channels.
                            type: string
                          reached: {description: Those channels., type: array, items: {type: string}}
                      name: {description: The pipeline., type: string}
                      uid: {description: 'Its uid, or the one that it had before a restore.', type: string}
                      backlogs:
                        description: The channels that are behind.
                        type: array
                        items:
                          description: Channels that could not take an alert. Later ones wait behind it, and the other channels
                            go on.
                          type: object
                          properties:
                            runsSeen: {description: How many of its finished runs have been dealt with., type: integer}
                            newsSeen: {description: How much of its news has., type: integer}
                            told:
                              description: What people were last told about its runs.
                              type: object
                              properties:
                                formatVersion: {description: The version of this record., type: integer}
                                failing: {description: A hash of what was failing. Empty if nothing was., type: string}
                                since: {description: When they were told., type: string}
                                failingAt: {description: The latest logical time that was failing., type: string}
                                run:
                                  description: The run or the failure whose alert has reached only some channels.
                                  type: string
                                reached: {description: Those channels., type: array, items: {type: string}}
                            channels:
                              description: Recipients, or `webhook`.
                              type: array
                              items: {type: string}
                            retryAt: {description: The time that a Retry-After named., type: string}
                      lastResult:
                        description: Its latest result.
                        type: object
                        properties:
                          pipeline: {description: The pipeline., type: string}
                          run: {description: The run id., type: string}
                          status: {description: Failure if the run or any watched check failed., type: string}
                          failedChecks:
                            description: The ids of the failed checks, at most 100.
                            type: array
                            items: {type: string}
                          time: {description: 'When the run ended, or when its stream started.', type: string}
                      lastAlert:
                        description: The latest mail about it.
                        type: object
                        properties:
                          pipeline: {description: The pipeline., type: string}
                          run: {description: 'The run id, if it is about one.', type: string}
                          time: {description: When the SMTP server took it., type: string}
                          reason:
                            description: failing, still failing, recovered, or a trouble such as overdue or overdue ended.
                            type: string
                          recipients: {description: Who it is for., type: array, items: {type: string}}
                          refused:
                            description: Recipients, or `webhook`, that refused it for good.
                            type: array
                            items: {type: string}
                          error: {description: Why it could not be sent yet., type: string}
                      pendingAlert:
                        description: An alert that waits for a channel to come back.
                        type: object
                        properties:
                          pipeline: {description: The pipeline., type: string}
                          run: {description: 'The run id, if it is about one.', type: string}
                          time: {description: When the SMTP server took it., type: string}
                          reason:
                            description: failing, still failing, recovered, or a trouble such as overdue or overdue ended.
                            type: string
                          recipients: {description: Who it is for., type: array, items: {type: string}}
                          refused:
                            description: Recipients, or `webhook`, that refused it for good.
                            type: array
                            items: {type: string}
                          error: {description: Why it could not be sent yet., type: string}
                pipelineCount: {description: How many pipelines are bound., type: integer}
                lastResult:
                  description: The latest result of any of them.
                  type: object
                  properties:
                    pipeline: {description: The pipeline., type: string}
                    run: {description: The run id., type: string}
                    status: {description: Failure if the run or any watched check failed., type: string}
                    failedChecks:
                      description: The ids of the failed checks, at most 100.
                      type: array
                      items: {type: string}
                    time: {description: 'When the run ended, or when its stream started.', type: string}
                lastAlert:
                  description: The latest mail about any of them.
                  type: object
                  properties:
                    pipeline: {description: The pipeline., type: string}
                    run: {description: 'The run id, if it is about one.', type: string}
                    time: {description: When the SMTP server took it., type: string}
                    reason:
                      description: failing, still failing, recovered, or a trouble such as overdue or overdue ended.
                      type: string
                    recipients: {description: Who it is for., type: array, items: {type: string}}
                    refused:
                      description: Recipients, or `webhook`, that refused it for good.
                      type: array
                      items: {type: string}
                    error: {description: Why it could not be sent yet., type: string}
              x-kubernetes-map-type: atomic
              default: {observedGeneration: -1}
