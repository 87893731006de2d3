# Two Python bolts, which compute for 100 and 1,000 microseconds a tuple.
spouts:
  - id: events
    className: isobar.Table
    properties:
      columns: [k BIGINT]
      options: {connector: datagen}

bolts:
  - id: parse
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", compute, "100"], [k BIGINT]]
  - id: score
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", compute, "1000"], [k BIGINT]]
  - {id: out, className: isobar.Table, properties: {options: {connector: blackhole}}}

streams:
  - {from: events, to: parse, grouping: {type: SHUFFLE}}
  - {from: parse, to: score, grouping: {type: SHUFFLE}}
  - {from: score, to: out, grouping: {type: GLOBAL}}
