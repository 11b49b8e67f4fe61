# The marker is compact JSON. It is void on a copy and on a restore, as in internal/api/role.
- op: add
  path: /spec/matchConditions/-
  value:
    name: is-a-mirror
    expression: >-
      oldObject.metadata.?labels[?'machine-handover.io/held'].orValue('') != 'v1' &&
      [oldObject.metadata.?annotations[?'machine-handover.io/mirror'].orValue('')].all(marker,
        marker.contains('"name":"' + oldObject.metadata.name + '"') &&
        (marker.contains('"uid":"' + dyn(oldObject.metadata).uid + '"') || !marker.contains('"uid":')))
