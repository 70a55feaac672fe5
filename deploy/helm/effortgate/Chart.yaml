apiVersion: v2
name: effortgate
description: A proxy for AI agents that sets reasoning effort, meters cost and verifies work
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0" # for the preStop sleep
