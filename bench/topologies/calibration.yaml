# The topology that `isobar optimizer simulate` simulates.
spouts:
  - id: events
    className: isobar.Table
    properties:
      columns: [k BIGINT]
      options: {connector: datagen, fields.k.min: 1, fields.k.max: 1000}

bolts:
  - id: enrich
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", compute, "0"], [k BIGINT]]
  - {id: count, className: isobar.Count, properties: {everySeconds: 1}}
  - {id: out, className: isobar.Table, properties: {options: {connector: blackhole}}}

streams:
  - {from: events, to: enrich, grouping: {type: SHUFFLE}}
  - {from: enrich, to: count, grouping: {type: FIELDS, args: [k]}}
  - {from: count, to: out, grouping: {type: GLOBAL}}
