apiVersion: v2
name: isobar
description: An isobar cluster, whose nimbus scales its supervisors
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
