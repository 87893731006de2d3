# Finds clusters among the latest points of a file of numbers, one point a line:
#   isobar run topologies/clustream.yaml --set input=points.csv --set clusters=5
name: clustream

config:
  clusters: 5
  # The columns that make a point: all, or their numbers from 1, such as 1,5-8.
  features: all
  delimiter: ","
  # How many of the latest lines are clustered, and how many go by between a shard's summaries.
  horizon: 100000
  send-every: 10000
  # Each shard keeps the most, unless the job cannot keep up.
  min-micro-clusters: 10
  max-micro-clusters: 110
  initial-micro-clusters: 0
  every-seconds: 0
  shards: 2
  skip-lines: 0
  encoding: utf-8

spouts:
  - id: lines
    className: isobar.Table
    properties:
      columns: [line STRING]
      options: {connector: filesystem, path: "${input}", format: raw, raw.encoding: "${encoding}"}

bolts:
  - id: deal
    className: isobar.mining.Deal
    properties:
      shards: ${shards}
      run: 1
      skipLines: ${skip-lines}
  - id: micro
    className: isobar.mining.MicroClusters
    properties:
      features: "${features}"
      delimiter: "${delimiter}"
      horizon: ${horizon}
      sendEvery: ${send-every}
      minMicroClusters: ${min-micro-clusters}
      maxMicroClusters: ${max-micro-clusters}
      initialMicroClusters: ${initial-micro-clusters}
  - id: macro
    className: isobar.mining.MacroClusters
    properties:
      clusters: ${clusters}
      everySeconds: ${every-seconds}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: deal, grouping: {type: GLOBAL}}
  - {from: deal, to: micro, grouping: {type: FIELDS, args: [shard]}}
  - {from: micro, to: macro, grouping: {type: GLOBAL}}
  - {from: macro, to: print, grouping: {type: GLOBAL}}
