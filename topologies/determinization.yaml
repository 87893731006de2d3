# Chooses the plain tags to store for objects whose tags are uncertain, so that known queries fare best:
#   isobar run topologies/determinization.yaml --set input=objects.jsonl --set workload=queries.jsonl
name: determinization

config:
  # cost, or f-measure over each window of objects.
  objective: cost
  window: 100
  # A search is cut short after the most, or after fewer if the job cannot keep up.
  min-expansions: 0
  max-expansions: 1000
  shards: 16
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
      run: ${window}
      skipLines: 0
  - id: choose
    className: isobar.mining.Determinize
    properties:
      workload: "${FILE-workload}"
      objective: ${objective}
      window: ${window}
      minExpansions: ${min-expansions}
      maxExpansions: ${max-expansions}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: deal, grouping: {type: GLOBAL}}
  - {from: deal, to: choose, grouping: {type: FIELDS, args: [shard]}}
  - {from: choose, to: print, grouping: {type: GLOBAL}}
