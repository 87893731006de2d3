# CluStream's first stage, whose summaries must cross a link.
spouts:
  - id: lines
    className: isobar.Table
    properties:
      columns: [line STRING]
      options: {connector: filesystem, path: "${input}", format: raw}

bolts:
  - id: deal
    className: isobar.mining.Deal
    properties: {shards: 1, run: 1, skipLines: 0}
  - id: micro
    className: isobar.mining.MicroClusters
    properties:
      features: "${features}"
      delimiter: ","
      horizon: 1000000
      sendEvery: 10000
      minMicroClusters: 10
      maxMicroClusters: 110
      initialMicroClusters: 0
  - id: link
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", throttle, "${bandwidth}"]]

streams:
  - {from: lines, to: deal, grouping: {type: GLOBAL}}
  - {from: deal, to: micro, grouping: {type: FIELDS, args: [shard]}}
  - {from: micro, to: link, grouping: {type: GLOBAL}}
