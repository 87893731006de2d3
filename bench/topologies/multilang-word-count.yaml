# A word count whose lines are split by one Python subprocess, as in `storm/WordCount.java`.
spouts:
  - id: lines
    className: isobar.Table
    properties:
      columns: [line STRING]
      options: {connector: filesystem, path: "${input}", format: raw}

bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [["${python}", -I, "${bolts}", split, "${cpu_file}"], [word STRING]]
    numTasks: 1
  - {id: count, className: isobar.Count}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: print, grouping: {type: GLOBAL}}
