apiVersion: v2
name: envelope-operator
description: Declarative data pipelines with quality checks and alerts, run on Spark
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
