# Storm's word count in Python, with the pystorm package. From this folder:
#   isobar run word-count.yaml --set input=../../README.md
name: word-count

config:
  topology.max.spout.pending: 1000

spouts:
  - id: lines
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs:
      - [python3, lines.py, "${input}"]
      - [line]

bolts:
  - id: split
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs:
      - [python3, split.py]
      - [word]
    parallelism: 2
  # The counts are kept by isobar, so they survive crashes and can move.
  - {id: count, className: isobar.Count}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: print, grouping: {type: GLOBAL}}
