# The marker is compact JSON. One that names another object came with a copy or a restore, and is void.
- op: add
  path: /spec/matchConditions/-
  value:
    name: is-a-mirror
    expression: >-
      [oldObject.metadata.?annotations[?'machine-handover.io/mirror'].orValue('')].all(marker,
        marker.contains('"name":"' + oldObject.metadata.name + '"') &&
        (marker.contains('"uid":"' + dyn(oldObject.metadata).uid + '"') || !marker.contains('"uid":')))
