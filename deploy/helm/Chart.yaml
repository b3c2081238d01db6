apiVersion: v2
name: promptlathe
description: Promptlathe's coordinators and workers, on your own PostgreSQL, RabbitMQ and Redis
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
