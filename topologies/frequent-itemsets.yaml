# Finds the items that often occur together, in a file of one transaction a line:
#   isobar run topologies/frequent-itemsets.yaml --set input=baskets.txt --set support=0.01
name: frequent-itemsets

config:
  # The share of the transactions that an itemset must be in.
  support: 0.01
  # A count may be short by this share of the transactions. It is the least, unless the job cannot keep up.
  min-tolerance: 0.0001
  max-tolerance: 0.0045
  initial-tolerance: 0
  # Between items. With none, they end at white space.
  separator: ""
  details: false
  every-seconds: 0
  shards: 2
  skip-lines: 0
  encoding: utf-8
  # A monitor works in bursts, which a shorter objective would count as misses.
  slo.latency: 2 s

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
  - id: monitor
    className: isobar.mining.ItemsetMonitor
    properties:
      support: ${support}
      minTolerance: ${min-tolerance}
      maxTolerance: ${max-tolerance}
      initialTolerance: ${initial-tolerance}
      separator: "${separator}"
  - id: root
    className: isobar.mining.ItemsetRoot
    properties:
      support: ${support}
      maxTolerance: ${max-tolerance}
      everySeconds: ${every-seconds}
      details: ${details}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: deal, grouping: {type: GLOBAL}}
  - {from: deal, to: monitor, grouping: {type: FIELDS, args: [shard]}}
  - {from: monitor, to: root, grouping: {type: GLOBAL}}
  - {from: root, to: print, grouping: {type: GLOBAL}}
