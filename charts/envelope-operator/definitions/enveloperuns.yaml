# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: enveloperuns.envelope.dev, annotations: {helm.sh/resource-policy: keep}}
spec:
  group: envelope.dev
  scope: Namespaced
  names:
    kind: EnvelopeRun
    plural: enveloperuns
    singular: enveloperun
    shortNames: [envr]
    categories: [envelope]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pipeline, type: string, jsonPath: .spec.pipelineRef.name}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Succeeded, type: string, jsonPath: .status.progress}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Runs of a pipeline for a date or a range, also of ticks that have succeeded. It cannot be edited.
          required: [spec]
          properties:
            spec:
              description: Runs of a pipeline for a date or a range, also of ticks that have succeeded. It cannot be edited.
              type: object
              properties:
                pipelineRef:
                  description: The pipeline.
                  type: object
                  properties: {name: {type: string, description: The pipeline's name.}}
                  x-kubernetes-preserve-unknown-fields: true
                date:
                  description: One date in the pipeline's time zone, or the time of one tick.
                  type: string
                from:
                  description: In place of `date`, the first date or time of a range.
                  type: string
                to: {description: 'Its last, included.', type: string}
                parameters:
                  description: Other values for names in the pipeline's `parameters`.
                  type: object
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                accept:
                  description: The checks in spite of which these runs publish.
                  type: array
                  maxItems: 100
                  items: {minLength: 1, type: string}
                downstream:
                  description: Also run, for those times, each pipeline that comes after it.
                  type: boolean
                ignoreUpstream:
                  description: Do not wait for upstream ticks that have not succeeded.
                  type: boolean
                parallelism:
                  description: How many runs of one pipeline may be active together.
                  type: integer
                  minimum: 1
                  maximum: 20
                ttlSecondsAfterFinished:
                  description: When it is deleted, unless Helm, Argo CD or Flux made it.
                  type: integer
                  minimum: 0
              x-kubernetes-preserve-unknown-fields: true
              required: [pipelineRef]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: an EnvelopeRun cannot be edited; create another}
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
                  description: Pending, Running, Succeeded, Failed, Cancelled or Invalid.
                  type: string
                progress: {description: 'Runs that have succeeded out of all, such as 12/31.', type: string}
                dates:
                  description: Each run that it asks for, upstream pipelines first.
                  type: array
                  items:
                    description: One pipeline's run for one logical time.
                    type: object
                    properties:
                      pipeline: {description: The pipeline., type: string}
                      logicalTime: {description: 'The time, in the pipeline''s time zone.', type: string}
                      phase:
                        description: Waiting for an upstream, Queued, Running, its run's outcome, or Skipped.
                        type: string
                      run: {description: The run id., type: string}
                      message: {description: 'Why it waits, or did not succeed.', type: string}
                finishedAt: {description: When it ended., type: string}
              x-kubernetes-map-type: atomic
              default: {observedGeneration: -1}
