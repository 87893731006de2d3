# Counts the words in a file, a folder or a glob:
#   isobar run topologies/word-count.yaml --set input=README.md
name: word-count

config:
  encoding: utf-8
  # Equal words are sent on as one, with their number. Turn it off for text in which words seldom repeat.
  merge: true

spouts:
  - id: lines
    className: isobar.Table
    properties:
      columns: [line STRING]
      options: {connector: filesystem, path: "${input}", format: raw, raw.encoding: "${encoding}"}

bolts:
  - {id: split, className: isobar.Split, properties: {field: line}}
  - id: count
    className: isobar.Count
    properties:
      merge: ${merge}
  - {id: print, className: isobar.Results}

streams:
  - {from: lines, to: split, grouping: {type: SHUFFLE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: print, grouping: {type: GLOBAL}}
