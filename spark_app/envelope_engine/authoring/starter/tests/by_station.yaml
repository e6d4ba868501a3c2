# yaml-language-server: $schema=../schemas/test.json
name: A ride that did not finish is left out of the average
given:
  rides:
    - {ride_id: 1, station: Harbour, minutes: 10}
    - {ride_id: 2, station: Harbour, minutes: 15}
    - {ride_id: 3, station: Museum, minutes: null}
expect:
  by_station:
    - {station: Harbour, rides: 2, minutes: 12.5}
checks: {rides.not_null.minutes: Failure}
