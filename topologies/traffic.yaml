# Finds the jammed roads of a made-up city, from an hour of its vehicles' GPS reports:
#   isobar run topologies/traffic.yaml
name: traffic

config:
  vehicles: 5000
  reports: 1800000
  # In km/h.
  jammed-below: 15

spouts:
  - id: probes
    className: isobar.traffic.Probes
    properties:
      vehicles: ${vehicles}
      reports: ${reports}

bolts:
  - {id: match, className: isobar.traffic.MatchRoad}
  - id: speed
    className: isobar.traffic.RoadSpeed
    properties:
      below: ${jammed-below}
  - {id: print, className: isobar.Results}

streams:
  - {from: probes, to: match, grouping: {type: SHUFFLE}}
  - {from: match, to: speed, grouping: {type: FIELDS, args: [road]}}
  - {from: speed, to: print, grouping: {type: GLOBAL}}
