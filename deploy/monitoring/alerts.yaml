apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: machine-handover
  namespace: openshift-machine-api
spec:
  groups:
    - name: machine-handover
      rules:
        - alert: MachineHandoverRequestStuck
          # A refused request grows old too, and has its own alert.
          expr: |
            max by (namespace) (machine_handover_oldest_request_age_seconds) > 900
            and on (namespace) machine_handover_requests{reason!="Refused"} > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A handover was requested and has not finished.
            description: The oldest request has stood for over 15 minutes. "oc handover status" says what it waits for.
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoverrequeststuck
        - alert: MachineHandoverRequestRefused
          expr: max by (namespace, kind) (machine_handover_requests{reason="Refused"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A handover was refused.
            description: "Refused requests for a {{ $labels.kind }}: {{ $value }}. The condition Handover names the cause."
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoverrequestrefused
        - alert: MachineHandoverSyncFailing
          # Over all reasons, so that a failure that changes its reason does not restart the clock.
          expr: max by (namespace, kind) (sum without (reason) (machine_handover_unsynchronized_objects)) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Mirrors are out of step with their authority.
            description: "Unsynchronized objects of kind {{ $labels.kind }}: {{ $value }}. The condition Synchronized names the cause."
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoversyncfailing
        - alert: MachineHandoverControllerDown
          # A controller that runs but does not lead does no work either.
          expr: absent(leader_election_master_status{job="machine-handover-mapi-machine"} == 1)
          for: 5m
          labels:
            severity: critical
            namespace: openshift-machine-api
            job: machine-handover-mapi-machine
          annotations:
            summary: mapi-machine has no leader.
            description: Machines under MachineAPI are not launched, drained or deleted.
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
        - alert: MachineHandoverControllerDown
          expr: absent(leader_election_master_status{job="machine-handover-sync"} == 1)
          for: 5m
          labels:
            severity: warning
            namespace: openshift-machine-api
            job: machine-handover-sync
          annotations:
            summary: sync has no leader.
            description: Mirrors fall behind, and their deletions are not forwarded.
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
        - alert: MachineHandoverControllerDown
          expr: absent(leader_election_master_status{job="machine-handover-migrate"} == 1)
          for: 5m
          labels:
            severity: warning
            namespace: openshift-machine-api
            job: machine-handover-migrate
          annotations:
            summary: migrate has no leader.
            description: Requests are not carried out.
            runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
