apiVersion: v2
name: anser
description: A self-hosted, multi-tenant ML cloud
type: application
# infra/package/build sets both to the binary's.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
