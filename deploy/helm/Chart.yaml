apiVersion: v2
name: promptlathe
description: Promptlathe's coordinators, workers and gateways, on your own PostgreSQL, RabbitMQ and Redis
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
