apiVersion: v2
name: steptrace
description: A flight recorder for ML training clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
