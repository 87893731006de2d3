spouts:
  - id: numbers
    className: isobar.Table
    properties:
      columns: [n BIGINT]
      options: {connector: datagen, fields.n.kind: sequence, fields.n.start: 0, fields.n.end: "${last}"}

bolts:
  - id: wait
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", wait, "${times}"]]

streams:
  - {from: numbers, to: wait, grouping: {type: SHUFFLE}}
