apiVersion: v2
name: ringwright
description: A Kubernetes operator for Apache Cassandra
type: application
version: 0.1.0
appVersion: 0.1.0
