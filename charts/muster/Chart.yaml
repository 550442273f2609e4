apiVersion: v2
name: muster
description: A Kubernetes scheduler for GPU clusters, with gangs, GPU shares and fair queues
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [scheduler, gpu, gang, queue]
