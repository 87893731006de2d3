# A generator, one Python bolt of the kind given, and a blackhole.
spouts:
  - id: events
    className: isobar.Table
    properties:
      columns: [k BIGINT]
      options: {connector: datagen}

bolts:
  - id: work
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", "${kind}", "${argument}"], [k BIGINT]]
  - {id: out, className: isobar.Table, properties: {options: {connector: blackhole}}}

streams:
  - {from: events, to: work, grouping: {type: SHUFFLE}}
  - {from: work, to: out, grouping: {type: LOCAL_OR_SHUFFLE}}
