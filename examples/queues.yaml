# Research is owed 48 GPUs, which its two teams split. Serving is owed 16, and gets spare GPUs first.
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  guarantee: {nvidia.com/gpu: 48}
  # These hold for both teams.
  minRuntime: 10m
  defaultRuntime: 12h
  maxRuntime: 7d
  shareBetween: Users
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  guarantee: {nvidia.com/gpu: 24}
  limit: {nvidia.com/gpu: 40}
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: language}
spec:
  parent: research
  guarantee: {nvidia.com/gpu: 24}
  weight: 2
---
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: serving}
spec:
  guarantee: {nvidia.com/gpu: 16}
  priority: 1
  # It lends at most 12, so 4 are there for it without an eviction.
  lendingLimit: {nvidia.com/gpu: 12}
