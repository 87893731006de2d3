# Finds spikes in made-up readings. It keeps the last 64 of each of 250,000 sensors, which is large keyed state:
#   isobar run topologies/spikes.yaml
name: spikes

config:
  sensors: 250000
  readings: 20000000
  history: 64

spouts:
  - id: readings
    className: isobar.sensors.Readings
    properties:
      sensors: ${sensors}
      readings: ${readings}

bolts:
  - id: spikes
    className: isobar.sensors.Spikes
    properties:
      history: ${history}
      deviations: 6
  - {id: print, className: isobar.Results}

streams:
  - {from: readings, to: spikes, grouping: {type: FIELDS, args: [sensor]}}
  - {from: spikes, to: print, grouping: {type: GLOBAL}}
